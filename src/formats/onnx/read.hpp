#pragma once

#include "formats/onnx/tensor_proto.hpp"

namespace gpudiff::onnx {

/// The initializers and constants of a model's graph, subgraphs and functions. Its nodes are read only for what they
/// say of those. The files of external data are added to the index's.
checkpoint read(location const& file, std::uint64_t size, data_opener const& open_data);

}  // namespace gpudiff::onnx
