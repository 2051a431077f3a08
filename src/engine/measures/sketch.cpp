#include "engine/measures/sketch.hpp"

#include <algorithm>
#include <deque>

#include "engine/measures/digest.hpp"
#include "engine/measures/moments.hpp"

namespace gpudiff {
namespace {

class sketch_measure final : public measure {
 public:
  sketch_measure(tensor const& input, std::vector<float>& result) : measure{input}, result_{result} {}

  [[nodiscard]] tile_request request() const override {
    shape const dims = squeezed(inputs()[0]->dims);
    std::uint64_t const rows = dims.size() > 1 ? dims[0] : 1;
    return {kernels::segment{.kind = kernels::kernel::sketch,
                             .row_length = std::max<std::uint64_t>(element_count(dims) / rows, 1)}};
  }
  /// Fewer buckets are the sums of those whose numbers agree.
  void take(finished_tile const& tile, tile_result& result) override {
    auto const* const buckets = reinterpret_cast<double const*>(tile.output.data());
    auto& sums = result.kept.emplace<std::vector<double>>(buckets, buckets + result_.size());
    for (std::size_t i = sums.size(); i < kernels::sketch_buckets; ++i) sums[i & (sums.size() - 1)] += buckets[i];
  }
  void fold(tile_result const& tile) override {
    auto const& sums = std::any_cast<std::vector<double> const&>(tile.kept);
    total_.resize(sums.size());
    std::ranges::transform(total_, sums, total_.begin(), std::plus{});
  }
  void finish() override {
    std::ranges::transform(total_, result_.begin(), [](double sum) { return static_cast<float>(sum); });
    total_ = std::vector<double>{};
  }

 private:
  std::vector<float>& result_;
  std::vector<double> total_;
};

struct measures_of_tensor {
  sketch_measure sums;
  moments_measure sizes;
  digest_measure digest;
};

}  // namespace

void sketch::transpose() { std::reverse(sums.begin() + 1, sums.end()); }

shape squeezed(shape dims) {
  std::erase(dims, 1);
  return dims;
}

std::vector<sketch> measure_sketches(engine& runner, std::span<tensor const* const> tensors, std::size_t buckets) {
  // The measures of a tensor take more memory than its sketch.
  constexpr std::size_t group = 8192;
  std::vector<sketch> found(tensors.size(), sketch{std::vector<float>(buckets)});
  for (std::size_t first = 0; first < tensors.size(); first += group) {
    std::deque<measures_of_tensor> measures;
    scan_plan plan;
    for (std::size_t i = first; i < std::min(first + group, tensors.size()); ++i) {
      tensor const& input = *tensors[i];
      measures_of_tensor& own = measures.emplace_back(
          measures_of_tensor{{input, found[i].sums}, moments_measure{input}, digest_measure{input}});
      scan_item& item = plan.add(own.sums).add(own.sizes);
      if (!input.is_packed()) item.add(own.digest);
    }
    runner.scan(plan);
    for (std::size_t i = 0; i < measures.size(); ++i) {
      moments const& sizes = measures[i].sizes.found;
      found[first + i].spread = sizes.min == sizes.max ? 0 : static_cast<double>(sizes.m2);
      if (!tensors[first + i]->is_packed()) found[first + i].digest = measures[i].digest.found;
    }
  }
  return found;
}

}  // namespace gpudiff
