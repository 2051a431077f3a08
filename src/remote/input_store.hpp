#pragma once

#include <atomic>
#include <memory>

#include "io/store.hpp"

namespace gpudiff {

/// Local paths, and addresses at hf://, s3://, https:// and http://. Nothing remote is set up until one is used.
/// Requests end soon after `stop` is set, which must outlive the store. Its remote files cannot be read after it.
std::shared_ptr<store const> input_store(std::atomic<bool> const& stop);

}  // namespace gpudiff
