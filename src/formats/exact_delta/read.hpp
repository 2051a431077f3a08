#pragma once

#include <optional>

#include "formats/checkpoint.hpp"

namespace gpudiff::exact {

/// The tuned model, whose tensors decode as they are read. Its metadata is the tuned model's.
checkpoint open_tuned(checkpoint const& delta, checkpoint const& base);

struct recorded_file {
  std::string name;
  std::string hash;
  /// None if it is the base's file of that name.
  std::optional<std::string> content;
  /// Its permission bits, if it was private.
  std::uint32_t mode = file_readers{}.mode;
};

/// The tuned model's side files. None if it had none, or the delta is of release 0.1.0.
std::vector<recorded_file> read_side_files(checkpoint const& delta);

}  // namespace gpudiff::exact
