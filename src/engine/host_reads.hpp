#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/engine.hpp"

// Reads that no kernel serves: a few values of one tensor, and SHA-256, which is one serial chain over a file.
namespace gpudiff {

/// `first` must be the start of a block. The tensor must be real.
std::vector<double> read_values(tensor const& input, std::uint64_t first, std::uint32_t count);

/// The hashes that model sites and web UIs publish, in lower-case hex.
struct file_hashes {
  std::string sha256;
  std::optional<std::string> autov1;
  std::string autov2;
  std::optional<std::string> autov3;
};

file_hashes hash_file(engine& runner, input_file const& file, bool is_safetensors);

}  // namespace gpudiff
