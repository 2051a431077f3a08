#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/engine.hpp"

// Reads that no kernel serves: a few values of one tensor, and SHA-256, which is one serial chain over a file.
namespace gpudiff {

/// Gives a real tensor's values in order, for a second look at a suspect.
class value_reader {
 public:
  explicit value_reader(tensor const& input) : input_{input} {}

  /// Valid until the next call. Empty at the end.
  std::span<double const> next_tile();

 private:
  tensor const& input_;
  std::unique_ptr<reader> reader_;
  std::uint64_t position_ = 0;
  std::vector<double> values_;
};

/// One value from the bytes of a real tensor's tile.
double value_in_tile(dtype type, byte_view bytes, std::uint32_t index);

/// The hashes that model sites and web UIs publish, in lower-case hex.
struct file_hashes {
  std::string sha256;
  std::optional<std::string> autov1;
  std::string autov2;
  std::optional<std::string> autov3;
};

file_hashes hash_file(engine& runner, input_file const& file, bool is_safetensors);

}  // namespace gpudiff
