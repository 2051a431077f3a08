#pragma once

#include <string>
#include <vector>

#include "formats/checkpoint.hpp"
#include "kernels/cpu/hash.hpp"

// Digest format g1. Users store these: docs/ops.md gives the bytes, and a change needs a new prefix.
namespace gpudiff {

/// A stream that has taken a tensor's dtype and shape, and takes its leaves next.
kernels::hash_stream start_tensor_digest(dtype type, shape const& dims);

struct named_digest {
  std::string name;
  kernels::hash128 digest;
};

kernels::hash128 model_digest(std::vector<named_digest> tensors);

/// "g1:" and 32 hex digits.
std::string digest_text(kernels::hash128 const& digest);

}  // namespace gpudiff
