#pragma once

#include <string>

#include "formats/checkpoint.hpp"

namespace gpudiff {

/// Lists what lies in `folder` beside the files that `index` was read from: training state and variants such as
/// model.fp16.safetensors, and with a warning, other weights. No loader would take them, so no verdict depends on them.
void note_other_files(store const& files, std::string const& folder, checkpoint& index);

}  // namespace gpudiff
