#pragma once

#include <gmock/gmock.h>

#include <cstring>
#include <string>

#include "kernels/backend.hpp"
#include "kernels/cpu/cpu_backend.hpp"
#include "kernels/cuda/cuda_backend.hpp"
#include "tests/support/reference.hpp"

namespace gpudiff::kernels {

/// Every CPU target of this machine, and "cuda": the emulation or a real GPU, whichever the binary is linked with.
inline std::vector<std::string> backend_names() {
  std::vector<std::string> names = cpu_targets();
  if (find_cuda_devices().devices > 0) names.emplace_back("cuda");
  return names;
}

/// Around the edges of a vector, a warp, a GPU block, a strip and a tile.
constexpr std::array<u32, 13> edge_counts{1, 2, 7, 15, 16, 33, 63, 65, 255, 257, 2047, 2049, 4096};

struct tile_data {
  dtype type = dtype::f32;
  std::string bytes{};

  [[nodiscard]] u32 count() const {
    return static_cast<u32>(bytes.size() / traits_of(type).block_bytes * traits_of(type).block_values);
  }
  [[nodiscard]] std::vector<double> values() const { return reference::decode(type, bytes); }
};

inline tile_data tile_of(dtype type, std::vector<double> const& values) {
  return {type, reference::encode(type, values)};
}
inline tile_data sample_tile(dtype type, u32 count, unsigned seed) {
  return {type, reference::sample(type, count, seed)};
}

/// All patterns of an 8- or 16-bit type, in order.
inline tile_data every_pattern(dtype type) {
  tile_data tile{type};
  u32 const width = traits_of(type).block_bytes;
  for (u32 pattern = 0; pattern < 1U << (8 * width); ++pattern)
    tile.bytes.append(reinterpret_cast<char const*>(&pattern), width);
  return tile;
}

class every_backend : public testing::TestWithParam<std::string> {
 protected:
  /// Padding holds NaN patterns, so that a read past a tail changes the result.
  static operand place(batch& target, tile_data const& tile) {
    operand const placed = add_input(target, tile.type, tile.count());
    std::memset(&target.input[placed.offset], 0xFF, padded_bytes(tile.type, tile.count()));
    std::memcpy(&target.input[placed.offset], tile.bytes.data(), tile.bytes.size());
    return placed;
  }

  /// Runs one segment, whose kind and settings the caller has filled in.
  batch const& run(segment work, tile_data const& a, tile_data const& b = {}, dtype out = dtype::f64) {
    batch& target = lane_->acquire(0, 2 * tile_elements * sizeof(double), tile_elements * sizeof(double));
    work.count = a.count();
    work.a = place(target, a);
    work.b = b.bytes.empty() ? work.a : place(target, b);
    if (has_output(work.kind)) work.out = add_output(target, out, work.output_count());
    target.segments.push_back(work);
    lane_->submit(0);
    return lane_->receive(0);
  }

  static std::string output_of(batch const& done, std::size_t index = 0) {
    segment const& work = done.segments[index];
    return {reinterpret_cast<char const*>(&done.output[work.out.offset]), work.out.bytes(work.output_count())};
  }

  std::unique_ptr<backend> backend_ = GetParam() == "cuda" ? open_cuda_backend(0) : open_cpu_backend(GetParam());
  std::unique_ptr<lane> lane_ = backend_->open_lane();
  std::unique_ptr<lane> portable_ = open_cpu_backend("portable")->open_lane();
};

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type's name.
#define ON_EVERY_BACKEND(suite)                                                \
  using suite = every_backend;                                                 \
  INSTANTIATE_TEST_SUITE_P(kernels, suite, testing::ValuesIn(backend_names()), \
                           [](auto const& backend_name) { return backend_name.param; })
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace gpudiff::kernels
