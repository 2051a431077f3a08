#pragma once

#include <memory>

#include "ops/diff/comparison.hpp"
#include "ops/diff/lost_rows.hpp"

namespace gpudiff {

/// Measures a pair, and finds out in the same read whether its types explain its changes.
class pair_judge {
 public:
  /// `allowed` is the user's tolerance. `is_weighted` is as for `lost_rows_measure`.
  pair_judge(compared_pair& entry, kernels::tolerance allowed, bool is_weighted);

  scan_item& add_to(scan_plan& plan);
  /// Once its item is finished, gives the entry its figures and its closeness.
  void conclude() const;

 private:
  compared_pair& entry_;
  /// For two float types, how far rounding can move one value.
  std::optional<kernels::tolerance> rounding_;
  /// Without a tolerance of the user's, it counts the values beyond rounding too.
  difference_measure distance_;
  std::unique_ptr<difference_measure> beyond_rounding_;
  std::unique_ptr<lost_rows_measure> lost_rows_;
};

}  // namespace gpudiff
