#pragma once

#include "formats/checkpoint.hpp"
#include "formats/layout.hpp"

namespace gpudiff {

checkpoint read_safetensors(location const& file, std::uint64_t size);

/// As the safetensors library writes: widest dtype first, then by name, after a header padded to 8 bytes.
file_layout lay_out_safetensors(file_contents const& contents);

}  // namespace gpudiff
