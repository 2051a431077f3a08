#pragma once

#include <string_view>

namespace gpudiff {

enum class file_kind {
  safetensors,
  shard_index,
  torch_zip,
  torch_legacy,
  gguf,
  onnx,
  numpy,
  pickle,
  hdf5,
  msgpack,
  tar,
  gzip
};

/// How many bytes from the start of a file `identify` wants.
constexpr std::size_t identifying_bytes = 512;

/// Goes by content, since extensions lie. For anything else it throws, saying what the file is instead.
file_kind identify(std::string_view start);

}  // namespace gpudiff
