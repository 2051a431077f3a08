#include "kernels/self_test.hpp"

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <random>

#include "kernels/common/brackets.hpp"
#include "kernels/common/combine.hpp"
#include "kernels/cpu/cpu_backend.hpp"

namespace gpudiff::kernels {
namespace {

/// Random bytes with two bits of each cleared, which makes every float type finite and small.
operand add_random(batch& target, dtype type, u32 count, std::minstd_rand& random) {
  operand const placed = add_input(target, type, count);
  for (std::byte& byte : target.input.subspan(placed.offset, padded_bytes(type, count))) {
    byte = static_cast<std::byte>(random() >> 8 & 0xBB);
  }
  return placed;
}

segment combination_of(batch& sample, segment work) {
  std::array const terms{combine_term{work.a}, combine_term{work.b, work.filter, 0.7},
                         combine_term{work.b, {thinning::by_magnitude, 0x30000000}, -0.4}};
  work.a = add_combine_tile(sample, {.has_base = true, .elects_sign = true, .divides_by_elected = true}, terms);
  work.out = add_output(sample, dtype::bf16, work.count);
  return work;
}

batch const& run_sample(lane& worker) {
  constexpr u32 count = 2304;  // More than a GPU block stages at once, and whole blocks of every type.
  batch& sample = worker.acquire(0, 0, 0);
  std::minstd_rand random{1};  // NOLINT(cert-*): both backends must see the same values.
  for (dtype const type : {dtype::bf16, dtype::f16, dtype::f32, dtype::q4_k}) {
    segment work{.count = is_blocked(type) ? count : count - 3, .first_element = 7, .row_length = 100};
    work.a = add_random(sample, type, count, random);
    work.b = add_random(sample, type, count, random);
    work.filter = {thinning::at_random, 1U << 30, 0, {1, 2}};
    work.brackets = {{coarse_key(-1e-3F), coarse_key(1e-6F), coarse_key(0.5F)},
                     {coarse_key(-1e-4F), coarse_key(1e-5F), coarse_key(1)}};
    work.digits.shift = 8 * work.a.decoded_width() - digit_bits;
    for (u32 kind = 0; kind < kernel_count; ++kind) {
      work.kind = static_cast<kernel>(kind);
      work.op = transform_op::subtract;
      if (work.kind == kernel::sort) work.out = add_output(sample, pattern_type(type), count);
      if (work.kind == kernel::transform) work.out = add_output(sample, dtype::f16, count);
      if (outputs_sums(work.kind)) work.out = add_output(sample, dtype::f32, work.output_count());
      sample.segments.push_back(work.kind == kernel::combine ? combination_of(sample, work) : work);
    }
  }
  worker.submit(0);
  return worker.receive(0);
}

bool close(double a, double b) { return std::abs(a - b) <= 1e-9 * std::max(std::abs(a), std::abs(b)); }

bool same_moments(moments_partial const& a, moments_partial const& b) {
  // Backends choose their own pivots, so compare what does not depend on them.
  auto const mean = [](moments_partial const& m) { return m.pivot + m.sums[0] / m.finite; };
  auto const spread = [](moments_partial const& m) { return m.sums[1] - m.sums[0] * m.sums[0] / m.finite; };
  return a.finite == b.finite && a.zeros == b.zeros && a.min == b.min && a.max == b.max &&
         std::abs(mean(a) - mean(b)) <= 1e-9 * (a.max - a.min) && close(spread(a), spread(b));
}

bool same_pair(pair_partial const& a, pair_partial const& b) {
  return a.changed == b.changed && a.unequal == b.unequal && a.non_finite == b.non_finite && a.max_abs == b.max_abs &&
         close(a.sum_abs, b.sum_abs) && close(a.sum_dd, b.sum_dd) && close(a.sum_aa, b.sum_aa) &&
         close(a.sum_bb, b.sum_bb) && std::abs(a.sum_ab - b.sum_ab) <= 1e-9 * (a.sum_aa + a.sum_bb);
}

bool same_rows(batch const& a, batch const& b, segment const& work) {
  auto const* const rows = reinterpret_cast<row_sums const*>(&a.output[work.out.offset]);
  return std::equal(
      rows, rows + work.output_count() * sizeof(float) / sizeof(row_sums),
      reinterpret_cast<row_sums const*>(&b.output[work.out.offset]), [](row_sums const& x, row_sums const& y) {
        return close(x.dd, y.dd) && close(x.aa, y.aa) && close(x.bb, y.bb) && x.has_changed == y.has_changed;
      });
}

std::vector<float> kept_by(batch const& done, std::size_t index) {
  segment const& work = done.segments[index];
  auto const* const first = reinterpret_cast<float const*>(&done.output[work.out.offset]);
  std::vector<float> kept(first, first + std::min(done.partials[index].brackets.kept, bracket_room(work.count)));
  std::ranges::sort(kept);
  return kept;
}

bool same_result(batch const& a, batch const& b, std::size_t index) {
  segment const& work = a.segments[index];
  partial const& left = a.partials[index];
  partial const& right = b.partials[index];
  auto const same_output = [&] {
    std::size_t const bytes = work.out.bytes(work.output_count());
    return std::ranges::equal(a.output.subspan(work.out.offset, bytes), b.output.subspan(work.out.offset, bytes));
  };
  switch (work.kind) {
    case kernel::moments: return same_moments(left.moments, right.moments);
    case kernel::pair_sums: return same_pair(left.pair, right.pair);
    case kernel::sigmoid_sum: return left.sigmoid.sum == right.sigmoid.sum && left.sigmoid.nan == right.sigmoid.nan;
    case kernel::histogram:
      return std::equal(a.bins.begin() + left.bins.begin, a.bins.begin() + left.bins.end,
                        b.bins.begin() + right.bins.begin, b.bins.begin() + right.bins.end,
                        [](bin_count const& x, bin_count const& y) { return x.bin == y.bin && x.count == y.count; });
    case kernel::sketch: return same_output() && close(left.sketch.squares, right.sketch.squares);
    case kernel::brackets:
      return std::ranges::equal(left.brackets.below, right.brackets.below) && kept_by(a, index) == kept_by(b, index);
    case kernel::sort: return same_output();
    case kernel::row_pieces: {
      auto const* const sums = reinterpret_cast<float const*>(&a.output[work.out.offset]);
      return std::equal(sums, sums + work.output_count(), reinterpret_cast<float const*>(&b.output[work.out.offset]),
                        [](float x, float y) { return std::abs(x - y) <= 1e-5F * x + FLT_MIN; });
    }
    case kernel::rows: return left.rows == right.rows && same_rows(a, b, work);
    case kernel::survey: return std::ranges::equal(left.survey.sums, right.survey.sums);
    case kernel::combine: return same_output() && left.combine.spoiled_by == right.combine.spoiled_by;
    case kernel::transform:
      return same_output() && left.loss.overflowed == right.loss.overflowed &&
             left.loss.underflowed == right.loss.underflowed;
  }
  return false;
}

std::vector<float> sample_product(backend const& target) {
  constexpr std::size_t side = 70;  // More than one patch or square, and part of another.
  std::minstd_rand random{1};       // NOLINT(cert-*): both backends must see the same values.
  std::vector<float> values(side * side);
  for (float& one : values) one = static_cast<float>(random()) * 0x1p-30F - 1;
  std::vector<float> out = values;
  target.open_matrix_unit()->multiply({values.data(), side, 19}, {values.data(), 19, side}, out.data(), true);
  return out;
}

}  // namespace

self_test_result self_test_of_product(backend const& candidate) {
  return {product_name, sample_product(candidate) == sample_product(*open_cpu_backend("portable"))};
}

std::vector<self_test_result> self_test(backend const& candidate) {
  auto const reference_lane = open_cpu_backend("portable")->open_lane();
  auto const candidate_lane = candidate.open_lane();
  batch const& expected = run_sample(*reference_lane);
  batch const& found = run_sample(*candidate_lane);
  std::vector<self_test_result> results;
  results.reserve(kernel_count);
  for (char const* name : kernel_names) results.push_back({name, true});
  for (std::size_t i = 0; i < expected.segments.size(); ++i) {
    if (!same_result(expected, found, i)) results[static_cast<std::size_t>(expected.segments[i].kind)].passed = false;
  }
  return results;
}

}  // namespace gpudiff::kernels
