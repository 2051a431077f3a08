#pragma once

#include "core/value.hpp"

namespace gpudiff {

/// components/gguf.json.
value const& gguf_tables();

}  // namespace gpudiff
