#pragma once

#include <array>

#include "core/enum_names.hpp"

namespace gpudiff {

enum class file_format { safetensors, torch, gguf, dcp, memory, onnx, numpy, pickle, hdf5, flax, fingerprint };

constexpr std::array<std::string_view, 11> names_of_enum(file_format /*tag*/) {
  return {"safetensors", "torch", "gguf", "dcp", "memory", "onnx", "numpy", "pickle", "hdf5", "flax", "fingerprint"};
}

}  // namespace gpudiff
