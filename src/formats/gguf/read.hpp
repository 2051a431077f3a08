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

}  // namespace gpudiff::gguf
