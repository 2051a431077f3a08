#pragma once

#include <optional>
#include <string>

#include "engine/engine.hpp"

// No kernel serves these: SHA-256 is one serial chain over a file.
namespace gpudiff {

/// The hashes that model sites and web UIs publish, in lower-case hex.
struct file_hashes {
  std::string sha256;
  std::optional<std::string> autov1;
  std::string autov2;
  std::optional<std::string> autov3;
};

file_hashes hash_file(engine& runner, std::shared_ptr<input_file const> const& file, bool is_safetensors);

}  // namespace gpudiff
