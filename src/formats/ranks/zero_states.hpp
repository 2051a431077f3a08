#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "formats/ranks/rank_file.hpp"
#include "formats/ranks/zero_partitions.hpp"

// What DeepSpeed's two kinds of file say about the partitioning. Errors leave the path to the caller.
namespace gpudiff::ranks {

/// From a model_states file.
struct zero_model {
  std::vector<std::vector<zero_parameter>> groups;
  std::vector<zero_parameter> frozen;
  /// A tied parameter's name, to that under which it is saved.
  std::map<std::string, std::string> aliases;
  std::set<std::string> buffers;
};

zero_model read_zero_model(torch::container const& saved);

/// This rank's share of each of the frozen parameters, in their order.
std::vector<flat_part> read_frozen_shares(rank_file const& file, std::vector<zero_parameter> const& frozen);

/// From an optim_states file.
struct zero_optimizer {
  /// Zero if the file does not say.
  std::uint64_t ranks = 0;
  /// This rank's FP32 weights.
  std::vector<flat_part> partitions;
  /// By group and parameter.
  std::vector<shape> paddings;
};

zero_optimizer read_zero_optimizer(rank_file const& file);

/// Lists the parameters as unread if this is a model_states file of stage 3, where they are saved empty.
void report_partitioned_parameters(torch::container const& saved, std::string const& path, checkpoint& index);

}  // namespace gpudiff::ranks
