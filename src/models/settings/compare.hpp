#pragma once

#include "formats/checkpoint.hpp"
#include "formats/folders/side_files.hpp"
#include "models/settings/settings.hpp"

namespace gpudiff {

/// A model's settings: its configs or GGUF metadata, and those of its side files that `holds_settings`.
struct settings_source {
  checkpoint const& index;
  std::vector<side_file> files{};
};

/// Whether a side file other than a model's config.json bears on what the model computes.
bool holds_settings(std::string const& name);

/// Compares what both have. Between two libraries, only the settings that both have a word for. `component_prefix` is
/// that of the pairing.
settings_comparison compare_settings(settings_source const& a, settings_source const& b,
                                     std::string const& component_prefix);

}  // namespace gpudiff
