#pragma once

#include <array>
#include <string>
#include <vector>

#include "formats/checkpoint.hpp"

namespace gpudiff {

inline constexpr std::array settings_names{"config.json", "hf_quant_config.json", "quantize_config.json",
                                           "quant_config.json", "adapter_config.json"};

/// A JSON file as Python writes it, which may hold NaN and Infinity: those become text. Errors start with its path.
value read_python_json(input_file const& file);

/// Adds the config.json and the quantization settings that lie in `folder`. One that is no JSON is a warning.
void read_settings(store const& files, std::string const& folder, std::string const& prefix, checkpoint& index);

}  // namespace gpudiff
