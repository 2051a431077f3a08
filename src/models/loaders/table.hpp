#pragma once

#include <string>
#include "core/value.hpp"

namespace gpudiff {

/// An entry of components/loaders.json, such as "class BertModel". Null if there is none. docs/loaders.md lists them.
value loaders_entry(std::string const& key);

}  // namespace gpudiff
