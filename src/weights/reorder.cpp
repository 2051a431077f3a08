#include "weights/reorder.hpp"

#include <bit>
#include <utility>
#include <vector>

#include "formats/views/rearranged.hpp"
#include "formats/views/view.hpp"

namespace gpudiff::weights {
namespace {

/// Transposes eight words of eight nibbles, by exchanging blocks of 4, 2 and 1 in two words at a time.
void transpose_square(std::array<std::uint32_t, 8>& words) {
  auto pairs = std::bit_cast<std::array<std::uint64_t, 4>>(words);
#pragma GCC unroll 4
  for (auto const& [i, step] : {std::pair{0U, 2U}, {1U, 2U}, {0U, 1U}, {2U, 1U}}) {
    std::uint64_t const differing =
        (pairs[i] >> 8 * step ^ pairs[i + step]) & (step == 2 ? 0x0000FFFF0000FFFFU : 0x00FF00FF00FF00FFU);
    pairs[i] ^= differing << 8 * step;
    pairs[i + step] ^= differing;
  }
#pragma GCC unroll 4
  for (std::uint64_t& pair : pairs) pair ^= ((pair >> 28 ^ pair) & 0xF0F0F0F0U) * (1 + (1U << 28));
  words = std::bit_cast<std::array<std::uint32_t, 8>>(pairs);
}

}  // namespace

tensor viewed_as(tensor stored, dtype type) {
  stored.type = type;
  return stored;
}

tensor with_last_axes_swapped(tensor stored) {
  std::uint64_t const rows = stored.dims.end()[-2];
  std::uint64_t const columns = stored.dims.back();
  stored.where = strided(stored.where, traits_of(stored.type).block_bytes,
                         {stored.count() / (rows * columns), columns, rows}, {rows * columns, 1, columns});
  std::swap(stored.dims.end()[-2], stored.dims.back());
  return stored;
}

location transposed_nibbles(tensor const& words, field_order order) {
  if (words.dims.end()[-2] % 8 != 0) fail(errc::unsupported, "its stored rows are not a multiple of 8");
  // A row of transposed words holds eight rows of nibbles, interleaved.
  tensor const turned = with_last_axes_swapped(words);
  std::uint64_t const row_bytes = turned.dims.back() * sizeof(std::uint32_t);
  view_recipe recipe{"nibbles", {{turned.where, turned.bytes(), row_bytes, row_bytes}}};
  append_little(recipe.settings, order);
  return view_of(std::move(recipe), [=](std::uint64_t offset, std::uint64_t bytes) {
    std::uint64_t const begin = offset - offset % row_bytes;
    std::shared_ptr<reader> const input = turned.where.open(begin, round_up(offset + bytes, row_bytes) - begin);
    return read_in_units(offset, row_bytes, turned.bytes(), [&, input](std::uint64_t /*row*/, byte_span out) {
      std::vector<std::array<std::uint32_t, 8>> squares(turned.dims.back() / 8);
      input->read(std::as_writable_bytes(std::span{squares}));
      for (std::size_t i = 0; i < squares.size(); ++i) {
        transpose_square(squares[i]);
        for (std::size_t row = 0; row < 8; ++row)
          std::memcpy(&out[(row * squares.size() + i) * sizeof(std::uint32_t)], &squares[i][order[row]],
                      sizeof(std::uint32_t));
      }
    });
  });
}

}  // namespace gpudiff::weights
