#pragma once

#include <mutex>

#include "engine/measures/quartiles.hpp"

// Exact quartiles of F32 and block types in one read. A sample proposes a narrow range around each quartile. The read
// counts what lies below each range and keeps what lies inside, and those counts show whether the sample was right.
namespace gpudiff {

/// Whether it is large enough to repay a sample, and a few scattered reads of it are cheap once it is cached.
bool suits_brackets(tensor const& input);
/// Judged by three of its bytes. True for one that is in no file.
bool is_in_page_cache(tensor const& input);

class bracket_measure final : public measure {
 public:
  /// Null if its sample is too uneven to leave few values to keep.
  static std::unique_ptr<bracket_measure> from_sample(tensor const& input);

  bracket_measure(tensor const& input, kernels::bracket_set const& ranges, std::size_t room)
      : measure{input}, ranges_{ranges}, room_{room} {}

  [[nodiscard]] tile_request request() const override {
    return {kernels::segment{.kind = kernels::kernel::brackets, .brackets = ranges_}};
  }
  void take(finished_tile const& tile, tile_result& result) override;

  /// For a tensor whose values are all finite. None if a range missed its quartile, or held too many values.
  [[nodiscard]] std::optional<quartiles> result() const;

 private:
  [[nodiscard]] std::uint64_t rank_at(std::uint32_t place) const {
    return kernels::quartile_rank(inputs()[0]->count(), place);
  }
  /// `ranges` lie within those that were kept. `kept_below` counts the kept values below each of those.
  [[nodiscard]] std::optional<quartiles> quartiles_within(kernels::bracket_set const& ranges,
                                                          std::array<std::uint64_t, 3> const& kept_below) const;

  kernels::bracket_set ranges_;
  std::size_t room_;
  std::mutex mutex_;
  std::array<std::uint64_t, 3> below_{};
  /// In no order.
  std::vector<float> kept_;
  bool is_full_ = false;
};

}  // namespace gpudiff
