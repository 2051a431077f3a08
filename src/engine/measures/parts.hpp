#pragma once

#include <functional>

#include "engine/measure.hpp"

namespace gpudiff {

/// A tensor as runs of `run_length` values, which go to its `parts` parts in turn. A row is a part of one run, and a
/// band of columns has a run in every row.
struct partition {
  std::uint64_t parts = 1;
  std::uint64_t run_length = 1;
};

struct part_figures {
  std::vector<kernels::row_sums> parts;
  /// Of values, as in `kernels::pair_partial`.
  std::uint64_t changed = 0, non_finite = 0;
  /// The largest finite difference, and the position of the first such. That is none if there is no such difference.
  double peak = 0;
  std::optional<std::uint64_t> peak_position;
};

/// Sums each part of one tensor, or of the difference of two. It holds the sums only while the tensor is being read,
/// and then hands them to `use`, on any thread.
class parts_measure final : public measure {
 public:
  parts_measure(tensor const& a, tensor const* b, partition cut, std::function<void(part_figures const&)> use,
                kernels::tolerance allowed = {})
      : measure{a, b}, cut_{cut}, use_{std::move(use)}, allowed_{allowed} {}

  [[nodiscard]] tile_request request() const override;
  void take(finished_tile const& tile, tile_result& result) override;
  void fold(tile_result const& tile) override;
  void finish() override;

 private:
  struct tile_sums {
    std::uint64_t first_element;
    /// From the part that the tile begins in.
    std::vector<kernels::row_sums> parts;
  };

  partition cut_;
  std::function<void(part_figures const&)> use_;
  kernels::tolerance allowed_;
  part_figures found_;
};

}  // namespace gpudiff
