#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/digest.hpp"
#include "engine/engine.hpp"

namespace gpudiff {

/// A tensor to write, and how to make it: a copy or cast of one input, the second minus the first, or the first plus
/// `scale` times the second.
struct output_tensor {
  tensor_header header;
  std::vector<tensor const*> inputs;
  kernels::transform_op op = kernels::transform_op::cast;
  double scale = 1;
};

struct rewrite_result {
  std::uint64_t file_bytes = 0;
  std::vector<kernels::loss_partial> losses;  ///< for each tensor
};

struct rewrite_plan {
  std::string path;
  std::vector<output_tensor> tensors;
  object metadata;
  /// Computes the result and writes nothing.
  bool dry_run = false;
  /// Filled from the same read.
  digest_collector* digests = nullptr;
  /// Runs after the data is written and before the rename. Throwing leaves `path` as it was.
  /// It may fill in metadata that is known only now, such as a digest, over a placeholder of the same length.
  std::function<void(rewrite_result const&, object& metadata)> before_commit{};
};

/// Writes the tensors in the format that the path's extension names, with the same bytes on every run.
rewrite_result rewrite(engine& runner, rewrite_plan const& plan);

}  // namespace gpudiff
