#pragma once

#include <optional>

#include "ops/diff/comparison.hpp"

namespace gpudiff {

/// Reads a pair with a quantized side on this thread, and holds the error of each few values against the largest near
/// them, which sets the size of their steps. So outliers excuse the error around them, and a lost block is found in a
/// matrix whose norm it does not move. Says what quantization cannot have done, if anything.
///
/// `is_weighted` says that an importance matrix was used. Such a quantizer gives up whole runs of values for those that
/// matter, as all do at three bits or less, so only zeroed blocks and lost rows count then.
std::optional<std::string> find_excess_error(engine& runner, compared_pair const& entry, bool is_weighted);

}  // namespace gpudiff
