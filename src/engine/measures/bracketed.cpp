#include "engine/measures/bracketed.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/cpu/vector_kernels.hpp"
#include "weights/values.hpp"

namespace gpudiff {
namespace {

/// Whole blocks of every type.
constexpr std::uint64_t run_values = 256;

std::vector<float> sample_of(tensor const& input) {
  std::uint64_t const places = input.count() / run_values;
  std::uint64_t const runs = std::clamp<std::uint64_t>(places / 256, 32, 1024);
  std::vector<float> sample(runs * run_values);
  for (std::uint64_t run = 0; run < runs; ++run) {
    // At uneven steps, so that the runs do not all start in one column.
    std::uint64_t const place = run * places / runs + (run * 0x9E3779B1 >> 8U) % (places / runs);
    value_reader{input, place * run_values, run_values}.read(std::span{sample}.subspan(run * run_values, run_values));
  }
  return sample;
}

float sample_quantile(std::vector<float> sample, double share) {
  auto const rank = static_cast<std::size_t>(std::clamp(share, 0.0, 1.0) * static_cast<double>(sample.size() - 1));
  return kernels::best_vector_kernels().select_neighbours(sample, rank)[0];
}

kernels::brackets_partial keep_within(std::span<float const> values, kernels::bracket_set const& ranges, float* out) {
  auto const count = static_cast<std::uint32_t>(values.size());
  return kernels::best_vector_kernels().keep_bracketed(
      {reinterpret_cast<kernels::u8 const*>(values.data()), dtype::f32, sizeof(float)}, count, ranges, out, count);
}

/// Of the share of values below each quartile. Rows differ in size, so it is taken between runs.
std::array<double, 3> standard_errors(std::span<float const> sample, kernels::bracket_set const& at_quartiles) {
  std::array<float, run_values + kernels::bracket_slack> unused{};
  std::array<double, 3> sums{};
  std::array<double, 3> squares{};
  for (std::size_t first = 0; first < sample.size(); first += run_values) {
    kernels::brackets_partial const counts =
        keep_within(sample.subspan(first, run_values), at_quartiles, unused.data());
    for (std::size_t q = 0; q < 3; ++q) {
      double const share = static_cast<double>(counts.below[q]) / run_values;
      sums[q] += share;
      squares[q] += share * share;
    }
  }
  double const runs = static_cast<double>(sample.size()) / run_values;
  std::array<double, 3> errors{};
  for (std::size_t q = 0; q < 3; ++q) {
    double const variance = (squares[q] - sums[q] * sums[q] / runs) / (runs - 1);
    errors[q] = std::sqrt(std::max(variance, 0.1875 / run_values) / runs);  // No less than independent values have.
  }
  return errors;
}

}  // namespace

bool suits_brackets(tensor const& input) {
  constexpr std::uint64_t least_count = 1 << 17;
  if (kernels::pattern_type(input.type) != dtype::f32 || input.count() < least_count) return false;
  source const& bytes = *input.where.data;
  if (bytes.plain_file() != nullptr) return !bytes.plain_file()->is_distant();
  std::vector<file_range> files;
  input.where.extents(0, 1, files);
  return files.empty() && bytes.pattern() == access::random && bytes.resident() == nullptr;
}

std::unique_ptr<bracket_measure> bracket_measure::from_sample(tensor const& input) {
  // About one tensor in 200 then needs further reads.
  constexpr double width_in_errors = 3.5;
  constexpr double largest_share = 0.22;
  constexpr double most_kept = 4 << 20;
  input_file const* const file = input.where.data->plain_file();
  for (std::uint64_t const offset : {std::uint64_t{0}, input.bytes() / 2, input.bytes() - 1}) {
    if (file != nullptr && !file->is_cached(input.where.offset + offset)) return nullptr;
  }
  std::vector<float> const sample = sample_of(input);
  if (!std::ranges::all_of(sample, [](float x) { return std::isfinite(x); })) return nullptr;
  kernels::bracket_set ranges;
  auto const share_of = [](std::size_t q) { return static_cast<double>(q + 1) / 4; };
  for (std::size_t q = 0; q < 3; ++q) ranges.low[q] = ranges.high[q] = sample_quantile(sample, share_of(q));
  std::array<double, 3> const errors = standard_errors(sample, ranges);
  for (std::size_t q = 0; q < 3; ++q) {
    ranges.low[q] = sample_quantile(sample, share_of(q) - width_in_errors * errors[q]);
    ranges.high[q] = sample_quantile(sample, share_of(q) + width_in_errors * errors[q]);
  }
  std::vector<float> inside(sample.size() + kernels::bracket_slack);
  double const share = keep_within(sample, ranges, inside.data()).kept / static_cast<double>(sample.size());
  double const room = 1.5 * share * static_cast<double>(input.count());
  if (share > largest_share || room > most_kept) return nullptr;
  return std::make_unique<bracket_measure>(input, ranges, static_cast<std::size_t>(room));
}

void bracket_measure::take(finished_tile const& tile, tile_result& result) {
  kernels::brackets_partial const& counts = result.partial.brackets;
  auto const* const values = reinterpret_cast<float const*>(tile.output.data());
  bool const fits = counts.kept <= kernels::bracket_room(tile.count);
  std::vector<float> kept(values, values + (fits ? counts.kept : 0));
  std::lock_guard const lock{mutex_};
  kept_count_ += counts.kept;
  is_full_ = is_full_ || !fits || kept_count_ > room_;
  if (is_full_) return;
  kept_.push_back(std::move(kept));
  for (std::size_t q = 0; q < 3; ++q) below_[q] += counts.below[q];
}

std::optional<quartiles> bracket_measure::result() const {
  if (is_full_) return std::nullopt;
  std::uint64_t const count = inputs()[0]->count();
  auto const inside = std::make_unique_for_overwrite<float[]>(kept_count_ + kernels::bracket_slack);
  std::array<float, kernels::max_prefixes> found{};
  for (std::size_t q = 0; q < 3; ++q) {
    float const low = ranges_.low[q];
    float const high = ranges_.high[q];
    std::size_t size = 0;
    for (std::vector<float> const& kept : kept_)
      size += keep_within(kept, {{low, low, low}, {high, high, high}}, &inside[size]).kept;
    std::uint64_t const rank = kernels::quartile_rank(count, static_cast<std::uint32_t>(2 * q));
    std::uint64_t const next = kernels::quartile_rank(count, static_cast<std::uint32_t>(2 * q + 1));
    if (rank < below_[q] || next - below_[q] >= size) return std::nullopt;
    std::array<float, 2> const two =
        kernels::best_vector_kernels().select_neighbours({inside.get(), size}, rank - below_[q]);
    found[2 * q] = two[0];
    found[2 * q + 1] = two[next - rank];
  }
  return quartiles_between(found, count);
}

}  // namespace gpudiff
