#pragma once

#include <optional>
#include <span>
#include <vector>

#include "formats/checkpoint.hpp"
#include "formats/folders/side_files.hpp"

namespace gpudiff {

/// The float dtype of 16 bits or more that most of these values have, if any has one.
std::optional<dtype> commonest_float(std::span<tensor_header const* const> tensors);

/// Makes the config.json in `folder`, which is empty or ends in a slash, true of these weights. With `are_decoded`, no
/// word of a quantization is left there. A config that is no JSON stays as it is.
void correct_config(std::vector<side_file>& files, std::string const& folder,
                    std::span<tensor_header const* const> tensors, bool are_decoded);

}  // namespace gpudiff
