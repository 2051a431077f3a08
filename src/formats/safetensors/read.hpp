#pragma once

#include "formats/checkpoint.hpp"

namespace gpudiff {

checkpoint read_safetensors(location const& file, std::uint64_t size);

}  // namespace gpudiff
