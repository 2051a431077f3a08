#pragma once

#include <span>
#include <vector>

#include "formats/checkpoint.hpp"
#include "kernels/cpu/aligned_buffer.hpp"

namespace gpudiff {

/// The one way to read a real tensor's values outside a scan. It uses the CPU's vector kernels, and so gives the values
/// that a scan sees. Every position and count must be whole blocks of the tensor's type. For one thread.
class value_reader {
 public:
  /// With a `base`, gives the tensor less that.
  value_reader(tensor const& input, std::uint64_t first, std::uint64_t count, tensor const* base = nullptr);

  void read(std::span<float> out) { read_as(dtype::f32, std::as_writable_bytes(out)); }
  void read(std::span<double> out) { read_as(dtype::f64, std::as_writable_bytes(out)); }
  /// Rounded to a float type.
  void read_as(dtype type, byte_span out);

 private:
  struct side {
    tensor const* input;
    std::unique_ptr<reader> bytes;
    kernels::aligned_buffer stored{}, decoded{};
  };

  std::vector<side> sides_;
};

/// At most `count` of them, from `first`.
template <typename Real>
std::vector<Real> read_values(tensor const& input, std::uint64_t count = UINT64_MAX, std::uint64_t first = 0) {
  std::vector<Real> values(std::min(count, input.count() - first));
  value_reader{input, first, values.size()}.read(std::span{values});
  return values;
}

/// One value from the bytes of a tile.
double value_in_tile(dtype type, byte_view bytes, std::uint32_t index);

}  // namespace gpudiff
