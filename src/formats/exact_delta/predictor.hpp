#pragma once

#include "formats/checkpoint.hpp"

namespace gpudiff::exact {

/// A base predicts a tensor of its dtype that differs at most in its number of rows.
bool predicts(tensor const& base, tensor_header const& tuned);

/// The base's bytes, cut short or followed by zeros.
location fitted(tensor const& base, std::uint64_t bytes);

}  // namespace gpudiff::exact
