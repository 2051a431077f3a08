#pragma once

#include "io/observed_store.hpp"
#include "lineage/sketched_model.hpp"

// The stored format `sketches/1`. docs/lineage.md gives its bytes.
namespace gpudiff::lineage {

struct stored_sketches {
  sketched_model model;
  /// They are true of the model for as long as these answers hold.
  std::vector<observation> evidence;
};

std::string encode_sketches(sketched_model const& model, std::span<observation const> evidence);

/// Throws if the bytes are damaged, or of another version.
stored_sketches decode_sketches(std::string_view bytes);

}  // namespace gpudiff::lineage
