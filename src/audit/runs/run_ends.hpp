#pragma once

#include <functional>
#include <map>
#include <string>

#include "audit/runs/series.hpp"

namespace gpudiff {

/// Where each of a list of runs ends, so that a sweep of thousands is not searched for each run that is added.
class run_ends {
 public:
  struct end {
    std::size_t number;
    std::string folder;
    double longest_gap;
  };

  /// For a run that is new, or has grown.
  void note(std::size_t number, series const& run);

  /// The first run that `later` goes on from and that `is_wanted`: it ends in another folder, under like names and at
  /// an earlier step.
  [[nodiscard]] std::optional<std::size_t> first_before(
      series const& later, std::function<bool(end const&, double gap)> const& is_wanted) const;

 private:
  using by_step = std::multimap<double, end>;

  std::map<std::string, by_step> by_names_;
  std::map<std::size_t, std::pair<by_step*, by_step::iterator>> places_;
};

/// In steps, between two saves in a row.
double longest_gap(series const& run);

}  // namespace gpudiff
