#pragma once

#include "formats/checkpoint.hpp"
#include "formats/views/spilled.hpp"

namespace gpudiff::numpy {

/// Adds the array of a .npy file to `index`, or lists it as unread if it holds no numbers.
void add_array(checkpoint& index, std::string const& name, location const& file, std::uint64_t size,
               std::shared_ptr<spill_file> const& spill);

}  // namespace gpudiff::numpy
