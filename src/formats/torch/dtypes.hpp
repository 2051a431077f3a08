#pragma once

#include <optional>
#include <string_view>

#include "core/dtype.hpp"

namespace gpudiff::torch {

struct dtype_names {
  dtype type;
  std::string_view dtype_name;    ///< in the module `torch`
  std::string_view storage_name;  ///< empty for the newer types, which use untyped storage
};

/// By a global such as `torch.float32` or `torch.FloatStorage`.
std::optional<dtype> dtype_of_global(std::string_view global);

/// Null if torch has no such type.
dtype_names const* names_of(dtype type);

inline bool is_complex(dtype type) { return type == dtype::c64 || type == dtype::c128; }
/// What a change of byte order reverses.
inline std::uint32_t word_bytes(dtype type) { return traits_of(type).block_bytes / (is_complex(type) ? 2 : 1); }

/// torch counts F4 in bytes of two values.
inline std::uint32_t values_per_element(dtype type) { return type == dtype::f4 ? 2 : 1; }

}  // namespace gpudiff::torch
