#pragma once

#include <string>
#include <vector>

#include "io/store.hpp"

// The index of a diffusers pipeline.
namespace gpudiff {

/// model_index.json or modular_model_index.json, if it is among a folder's names. Else empty.
std::string pipeline_index_in(std::vector<std::string> const& names);

struct pipeline_part {
  std::string name;
  /// False for a scheduler, a tokenizer and the like.
  bool has_weights;
  /// Where a modular pipeline loads it from. Empty in a classic one.
  std::string repository;
};

/// The parts that the index names, less those that are null.
std::vector<pipeline_part> read_pipeline_index(store const& files, std::string const& path);

}  // namespace gpudiff
