#pragma once

#include <memory>
#include <span>

#include "formats/checkpoint.hpp"
#include "kernels/backend.hpp"

namespace gpudiff {

/// Gives consecutive values of a tensor as F32, through the CPU's kernels. Every count must be whole blocks of its
/// type.
class float_stream {
 public:
  /// With a `base`, gives the tensor less that.
  float_stream(kernels::backend const& host, tensor const& input, std::uint64_t first, std::uint64_t count,
               tensor const* base = nullptr);

  void read(std::span<float> out) { read_as(dtype::f32, std::as_writable_bytes(out)); }
  /// Rounded to another float type instead.
  void read_as(dtype type, byte_span out);

 private:
  struct side {
    tensor const* input;
    std::unique_ptr<reader> bytes;
  };

  std::unique_ptr<kernels::lane> lane_;
  std::vector<side> sides_;
};

}  // namespace gpudiff
