#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/value.hpp"

// One module has many names: dotted or flat, in the layout of diffusers or of its authors, alone or fused with others.
namespace gpudiff::adapters {

/// The part of components/names.json that is about adapters.
value const& tables();

struct module_path {
  /// "text_encoder" or "text_encoder_2". Empty for a denoiser or a lone model.
  std::string component;
  std::string name;
  /// Its dots have become underscores.
  bool is_flat = false;

  [[nodiscard]] std::string shown() const { return component.empty() ? name : component + "." + name; }
};

std::string flattened(std::string_view name);

/// Only `in_pipeline` do "unet.", "text_encoder." and "transformer." name parts.
module_path split_component(std::string const& name, bool is_flat, bool in_pipeline);

/// The name of its layout in the tables. Empty for that of diffusers and transformers.
std::string layout_of(module_path const& path);

bool is_embedding(module_path const& path);
/// Whether GPT-2 stores a layer of this name transposed.
bool is_conv1d(module_path const& path);

/// Some rows of a module, as a part of one in the layout of diffusers.
struct piece {
  module_path path;
  std::uint64_t first_row;
  std::uint64_t rows;
  /// Where those rows start there.
  std::uint64_t offset = 0;

  /// Equal for all spellings of `path`, whatever wraps it.
  [[nodiscard]] std::string key() const;
};

std::vector<piece> pieces_of(module_path const& path, std::uint64_t rows);

/// The rows that two pieces of one key share, counted in each one's own module.
struct overlap {
  std::uint64_t first_in_a, first_in_b, rows;
};
std::optional<overlap> overlap_of(piece const& a, piece const& b);

/// None if it has a word that the tables lack.
std::optional<std::string> with_dots(std::string const& flat);

}  // namespace gpudiff::adapters
