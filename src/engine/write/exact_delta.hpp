#pragma once

#include <functional>
#include <vector>

#include "engine/write/commit.hpp"
#include "formats/exact_delta/write.hpp"

namespace gpudiff::exact {

/// In a folder. No loader looks for this name.
constexpr char const* file_name = "delta.safetensors";

struct encoded_tensor {
  tensor const* tuned;
  /// Its namesake in the base, if any.
  tensor const* base;
};

struct delta_plan {
  output_target target;
  std::vector<encoded_tensor> tensors;
  /// All of them, for the base's digest.
  std::vector<tensor const*> base_tensors;
  /// The file's own, and the one to restore.
  object metadata;
  object tuned_metadata;
  std::vector<indexed_file> side_files;
  std::function<void()> before_commit;
};

/// Encodes the tensors in one read of both models, and returns the file's size.
std::uint64_t write_delta(engine& runner, delta_plan const& plan);

}  // namespace gpudiff::exact
