#pragma once

#include <functional>
#include <string>

#include "formats/checkpoint.hpp"

namespace gpudiff::gguf {

/// One GGUF file of version 2 or 3, in either byte order.
checkpoint read(location const& file, std::uint64_t size);

/// If `given`, whose file is called `name`, is one part of a split model, opens the others and joins them all.
checkpoint join_parts(checkpoint given, std::string const& name,
                      std::function<checkpoint(std::string const&)> const& open_part);

/// Makes the tensors of a big-endian file, which `origin` names, read as little-endian.
///
/// gguf_convert_endian swaps BF16 values and the scales inside blocks. gguf-py's writer leaves both as it got them, and
/// the header is the same. So samples are read both ways, and what they cannot settle is a warning.
void undo_big_endian(checkpoint& index, std::string const& origin);

}  // namespace gpudiff::gguf
