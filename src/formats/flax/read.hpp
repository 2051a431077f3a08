#pragma once

#include "formats/checkpoint.hpp"

namespace gpudiff::flax {

/// What flax.serialization writes: msgpack, whose arrays are named by the keys that lead to them.
checkpoint read(location const& file, std::uint64_t size);

}  // namespace gpudiff::flax
