#pragma once

#include "formats/checkpoint.hpp"
#include "formats/identify.hpp"
#include "formats/onnx/tensor_proto.hpp"

namespace gpudiff {

/// Reads a file of ONNX, NumPy, a plain pickle, HDF5 or Flax, and keeps the part that `root` names.
checkpoint read_export(file_kind kind, location const& file, std::uint64_t size, std::string const& root,
                       onnx::data_opener const& open_data);

}  // namespace gpudiff
