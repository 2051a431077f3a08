#pragma once

#include "formats/checkpoint.hpp"
#include "models/loaders/config.hpp"
#include "models/settings/settings.hpp"

namespace gpudiff {

/// A config as its class reads it: older keys moved, and defaults implied. Less the settings of text generation.
setting_list settings_of(typed_config const& config);

/// The settings of text generation: all of a generation_config.json, or those that older config.json files held.
setting_list generation_settings_of(value const& content, bool is_own_file);

}  // namespace gpudiff
