#pragma once

#include <string>

#include "formats/checkpoint.hpp"

// What torch's HuggingFaceStorageWriter leaves when each rank saves its own chunks.
namespace gpudiff::dcp {

/// shard-00001-model-00001-of-00002.safetensors: the first rank's part of the first of two files.
bool is_hugging_face_shard(std::string const& name);

/// Where the tensors of such a file, or of a DCP file in safetensors form, lie in the whole ones: by name, an object
/// with `saved_offsets`.
value chunk_places(checkpoint const& file);
shape corner_in(value const& place);

checkpoint read_hugging_face(std::string const& folder, open_options const& options);

}  // namespace gpudiff::dcp
