#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/measures/digest.hpp"
#include "engine/measures/output.hpp"
#include "engine/write/commit.hpp"
#include "formats/folders/folder_layout.hpp"

namespace gpudiff {

struct written_file {
  std::string name;  ///< within a folder
  std::uint64_t bytes;
};

struct rewrite_result {
  std::vector<written_file> files;
  std::vector<kernels::loss_partial> losses;  ///< for each tensor
};

/// For an op whose tensors are combinations.
struct combining_hooks {
  /// Gives some tensors other combinations just before they are written, so that what it reads is still in the page
  /// cache then. Those must last until the next call.
  std::function<void(std::span<output_tensor const>, std::span<combination const*>)> prepare{};
  /// Is told of an input's NaN, on any thread.
  std::function<void(output_tensor const&, std::size_t input)> on_spoiled{};
};

struct rewrite_plan {
  output_target target;
  std::vector<output_tensor> tensors;
  object metadata;
  /// If the target is a folder.
  folder_layout folder{};
  combining_hooks combining{};
  /// Filled from the same read.
  digest_collector* digests = nullptr;
  /// Runs after the data is written and before the rename. Throwing leaves the target as it was.
  /// It may fill in metadata that is known only now, such as a digest, over a placeholder of the same length.
  std::function<void(rewrite_result const&, object& metadata)> before_commit{};
};

/// Writes the tensors to a folder, or in the format that the path's extension names, with the same bytes on every run.
rewrite_result rewrite(engine& runner, rewrite_plan const& plan);

}  // namespace gpudiff
