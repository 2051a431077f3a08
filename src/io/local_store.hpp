#pragma once

#include <atomic>
#include <memory>

#include "io/store.hpp"

namespace gpudiff {

/// The machine's own file systems. However many files one store has opened, it keeps only a few descriptors.
/// `stop` ends the reading that a proof may need, and must outlive the store.
std::shared_ptr<store const> local_store(std::atomic<bool> const* stop = nullptr);

}  // namespace gpudiff
