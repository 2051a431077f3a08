#pragma once

#include "formats/checkpoint.hpp"

namespace gpudiff::hdf5 {

/// Each dataset of numbers is a tensor, named by its path with dots. No plugin is loaded, and no other file opened.
checkpoint read(location const& file, std::uint64_t size);

}  // namespace gpudiff::hdf5
