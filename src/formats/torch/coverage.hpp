#pragma once

#include <string>
#include <unordered_set>
#include <vector>

#include "formats/torch/container.hpp"
#include "formats/torch/flatten.hpp"

namespace gpudiff::torch {

/// Finds the storages and arrays of a file that no named tensor accounts for.
class coverage {
 public:
  coverage(container const& file, flattener const& walker);

  void account_for(pickle::item tensor);

  /// What can be reached from `start` in any way and is not accounted for. From now on it is.
  std::vector<unread_part> claim_rest(pickle::item start);

  /// The records of the file that the pickle never names.
  [[nodiscard]] std::vector<unread_part> orphans() const;

 private:
  /// True the first time.
  bool claim_storage(pickle::item reference);

  container const& file_;
  flattener const& walker_;
  std::vector<bool> seen_;
  std::unordered_set<std::string> records_;
  std::size_t arrays_ = 0;
};

}  // namespace gpudiff::torch
