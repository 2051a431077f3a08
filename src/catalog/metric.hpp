#pragma once

#include <optional>
#include <string>

#include "core/value.hpp"

// The four-digit codes that Stable Diffusion tools publish. `rule` is a class's entry in components/catalog.json.
namespace gpudiff {

bool is_summed(value const& rule, std::string const& bare_name);

/// Empty for a class without a reference, and for a sum that is zero or NaN.
std::optional<int> code_of(value const& rule, double sigmoid_sum);

/// The known model within one of `code`, which is how far torch's own builds are apart.
std::optional<std::string> known_as(value const& rule, int code);

}  // namespace gpudiff
