#pragma once

#include <string>

#include "formats/checkpoint.hpp"

namespace gpudiff::gguf {

/// Makes the tensors of a big-endian file, which `origin` names, read as little-endian.
///
/// gguf_convert_endian swaps BF16 values and the scales inside blocks. gguf-py's writer leaves both as it got them, and
/// the header is the same. So samples are read both ways, and what they cannot settle is a warning.
void undo_big_endian(checkpoint& index, std::string const& origin);

}  // namespace gpudiff::gguf
