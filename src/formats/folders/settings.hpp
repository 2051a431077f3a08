#pragma once

#include <array>
#include <string>

#include "formats/checkpoint.hpp"

namespace gpudiff {

inline constexpr std::array settings_names{"config.json", "hf_quant_config.json", "quantize_config.json",
                                           "quant_config.json", "adapter_config.json"};

/// A JSON file as Python writes it, which may hold NaN and Infinity: those become text. Errors start with its path.
value read_python_json(input_file const& file);

/// Adds the config.json, and the settings of a quantization or an adapter, that lie in `folder`. One that cannot be
/// read has its `problem`, is unread, and gives a warning.
void read_settings(store const& files, std::string const& folder, std::string const& prefix, checkpoint& index);

/// Throws the problem of the first that could not be read.
void require_readable_settings(checkpoint const& index);

/// Whether it was read from a file with PEFT's name, which comes with an adapter_config.json.
bool is_saved_by_peft(checkpoint const& index);
/// Likewise, or with mlx-lm's name.
bool is_saved_as_adapter(checkpoint const& index);

/// adapters.safetensors, or one of its earlier saves.
bool is_mlx_adapter_name(std::string const& name);

/// Whether its files are named as `from_pretrained` wants them. A trainer's own may lie beside a config, and so may
/// MLX's.
bool is_saved_for_loader(checkpoint const& index);

}  // namespace gpudiff
