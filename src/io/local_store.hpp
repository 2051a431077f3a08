#pragma once

#include <memory>

#include "io/store.hpp"

namespace gpudiff {

/// The machine's own file systems. However many files one store has opened, it keeps only a few descriptors.
std::shared_ptr<store const> local_store();

}  // namespace gpudiff
