#pragma once

#include "formats/layout.hpp"

namespace gpudiff {

/// As the safetensors library writes: widest dtype first, then by name, after a header padded to 8 bytes.
file_layout lay_out_safetensors(file_contents const& contents);

}  // namespace gpudiff
