#include "engine/measures/sketch.hpp"

#include <algorithm>
#include <bit>
#include <deque>
#include <numeric>

#include "engine/measures/digest.hpp"
#include "kernels/common/sketch.hpp"

namespace gpudiff {
namespace {

/// Fewer buckets are the sums of those whose numbers agree.
template <typename Number>
std::vector<Number> folded(std::span<Number const> sums, std::size_t size) {
  std::vector<Number> fewer(sums.data(), sums.data() + size);
  for (std::size_t i = size; i < sums.size(); ++i) fewer[i & (size - 1)] += sums[i];
  return fewer;
}

class sketch_measure final : public measure {
 public:
  sketch_measure(tensor const& input, std::size_t most_buckets, sketch& result) : measure{input}, result_{result} {
    shape const dims = squeezed(input.dims);
    std::uint64_t const rows = dims.size() > 1 ? std::max<std::uint64_t>(dims[0], 1) : 1;
    row_length_ = std::max<std::uint64_t>(input.count() / rows, 1);
    // Each diagonal has a bucket, so further ones would stay empty.
    result.sums.resize(
        std::clamp<std::size_t>(std::bit_ceil(rows + row_length_ - 1), sketch::least_buckets, most_buckets));
  }

  [[nodiscard]] tile_request request() const override {
    return {kernels::segment{.kind = kernels::kernel::sketch, .row_length = row_length_}};
  }
  void take(finished_tile const& tile, tile_result& result) override {
    result.kept = folded<double>({reinterpret_cast<double const*>(tile.output.data()), kernels::sketch_buckets},
                                 result_.sums.size());
  }
  void fold(tile_result const& tile) override {
    auto const& sums = std::any_cast<std::vector<double> const&>(tile.kept);
    total_.resize(sums.size());
    std::ranges::transform(total_, sums, total_.begin(), std::plus{});
    sizes_.merge({tile.partial.sketch});
  }
  void finish() override {
    std::ranges::transform(total_, result_.sums.begin(), [](double sum) { return static_cast<float>(sum); });
    total_ = std::vector<double>{};
    auto const [sum, squares, non_finite] = sizes_.sums;
    double const spread = squares - sum * sum / static_cast<double>(inputs()[0]->count());
    result_.squares = squares;
    result_.spread = spread > 1e-11 * squares ? spread : 0;  // Less is the rounding of the sums.
    result_.has_non_finite = non_finite != 0;
  }

 private:
  sketch& result_;
  std::uint64_t row_length_;
  std::vector<double> total_;
  kernels::sketch_accumulator sizes_;
};

}  // namespace

void sketch::transpose() { std::reverse(sums.begin() + 1, sums.end()); }

void sketch::fold_to(std::size_t most_buckets) {
  if (sums.size() > most_buckets) sums = folded<float>(sums, most_buckets);
}

double squared_distance(sketch const& a, sketch const& b, bool is_transposed) {
  if (std::size_t const size = std::min(a.sums.size(), b.sums.size());
      is_transposed || a.sums.size() != b.sums.size()) {
    sketch theirs{folded<float>(b.sums, size)};
    if (is_transposed) theirs.transpose();
    return squared_distance({folded<float>(a.sums, size)}, theirs);
  }
  std::array<double, sketch::least_buckets> lanes{};  // So that the compiler may use vectors.
  for (std::size_t i = 0; i < a.sums.size(); i += lanes.size()) {
#pragma GCC unroll 8
    for (std::size_t k = 0; k < lanes.size(); ++k) {
      double const distance = a.sums[i + k] - b.sums[i + k];
      lanes[k] += distance * distance;
    }
  }
  return std::accumulate(lanes.begin(), lanes.end(), 0.0);
}

shape squeezed(shape dims) {
  std::erase(dims, 1);
  return dims;
}

std::vector<sketch> measure_sketches(engine& runner, std::span<tensor const* const> tensors, std::size_t most_buckets,
                                     bool digests_packed) {
  // The measures of a tensor take more memory than its sketch.
  constexpr std::size_t group = 8192;
  std::vector<sketch> found(tensors.size());
  for (std::size_t first = 0; first < tensors.size(); first += group) {
    std::deque<sketch_measure> sums;
    std::deque<std::pair<std::size_t, digest_measure>> digests;
    scan_plan plan;
    for (std::size_t i = first; i < std::min(first + group, tensors.size()); ++i) {
      tensor const& input = *tensors[i];
      scan_item& item = plan.add(sums.emplace_back(input, most_buckets, found[i]));
      if (digests_packed || !input.is_packed()) item.add(digests.emplace_back(i, digest_measure{input}).second);
    }
    runner.scan(plan);
    for (auto const& [place, digest] : digests) found[place].digest = digest.found;
  }
  return found;
}

}  // namespace gpudiff
