#pragma once

#include <optional>
#include <span>
#include <vector>

#include <functional>
#include "formats/checkpoint.hpp"
#include "formats/folders/side_files.hpp"

namespace gpudiff {

/// The float dtype of 16 bits or more that most of these values have, if any has one.
std::optional<dtype> commonest_float(std::span<tensor_header const* const> tensors);

/// Makes the config.json in `folder`, which is empty or ends in a slash, true of these weights. With `are_decoded`, no
/// word of a quantization is left there. A config that is no JSON stays as it is.
void correct_config(std::vector<side_file>& files, std::string const& folder,
                    std::span<tensor_header const* const> tensors, bool are_decoded);

/// Lets `edit` change the text of the file of that name, if there is one and it is JSON.
void edit_config(std::vector<side_file>& files, std::string const& name,
                 std::function<void(value const& config, std::string& text)> const& edit);

}  // namespace gpudiff
