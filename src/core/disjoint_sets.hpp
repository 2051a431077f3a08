#pragma once

#include <cstddef>
#include <numeric>
#include <vector>

namespace gpudiff {

/// Groups of the numbers below `size`, each known by one of its members.
class disjoint_sets {
 public:
  explicit disjoint_sets(std::size_t size) : leader_(size) { std::iota(leader_.begin(), leader_.end(), 0); }

  std::size_t find(std::size_t i) {
    while (leader_[i] != i) i = leader_[i] = leader_[leader_[i]];
    return i;
  }

  /// The joint group is known as that of `kept` was.
  void join(std::size_t joining, std::size_t kept) { leader_[find(joining)] = find(kept); }

 private:
  std::vector<std::size_t> leader_;
};

}  // namespace gpudiff
