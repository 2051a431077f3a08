#pragma once

#include <map>
#include <set>
#include <string>

#include "formats/pickle/heap.hpp"

namespace gpudiff::dcp {

/// A byte range that holds a whole torch.save file. In safetensors form, the offset of every chunk is that of one
/// safetensors file, which runs to the end.
struct stored_range {
  std::string file;
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
  bool is_compressed = false;
};

struct described_tensor {
  dtype type = dtype::f32;
  shape dims;
  std::map<shape, shape> chunks;  ///< sizes by corner
};

/// What the metadata files say. With one for each rank, each knows its own chunks.
struct catalogue {
  std::map<std::string, described_tensor> tensors;
  std::set<std::string> others;
  /// The top key of each name that came from a nested dict. A flat name can have the same dots.
  std::map<std::string, std::string> outer_keys;
  std::map<std::pair<std::string, shape>, stored_range> ranges;
};

/// Adds what one `.metadata` pickle says.
void add_to_catalogue(pickle::heap const& objects, pickle::item metadata, catalogue& all);

}  // namespace gpudiff::dcp
