#pragma once

#include <array>

#include "core/enum_names.hpp"

namespace gpudiff {

enum class file_format { safetensors, torch, gguf, dcp, memory };

constexpr std::array<std::string_view, 5> names_of_enum(file_format /*tag*/) {
  return {"safetensors", "torch", "gguf", "dcp", "memory"};
}

}  // namespace gpudiff
