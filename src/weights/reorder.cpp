#include "weights/reorder.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "formats/unit_reader.hpp"
#include "formats/views/strided.hpp"

namespace gpudiff::weights {
namespace {

/// Transposes eight words of eight nibbles, by exchanging blocks of 4, 2 and 1.
void transpose_square(std::array<std::uint32_t, 8>& words) {
#pragma GCC unroll 3
  for (auto const& [step, mask] : {std::pair{4U, 0x0000FFFFU}, {2U, 0x00FF00FFU}, {1U, 0x0F0F0F0FU}}) {
#pragma GCC unroll 8
    for (std::uint32_t i = 0; i < 8; ++i) {
      if ((i & step) != 0) continue;
      std::uint32_t const differing = (words[i] >> 4 * step ^ words[i + step]) & mask;
      words[i] ^= differing << 4 * step;
      words[i + step] ^= differing;
    }
  }
}

/// A row of transposed words holds eight rows of nibbles, interleaved.
class nibble_rows_source final : public source {
 public:
  nibble_rows_source(tensor words, field_order order) : words_{std::move(words)}, order_{order} {}

  [[nodiscard]] access pattern() const override { return access::gather; }
  [[nodiscard]] std::string origin() const override { return words_.where.data->origin(); }

  [[nodiscard]] std::unique_ptr<reader> open(std::uint64_t offset, std::uint64_t bytes) const override {
    std::uint64_t const row_bytes = words_.dims.back() * sizeof(std::uint32_t);
    std::uint64_t const begin = offset - offset % row_bytes;
    std::shared_ptr<reader> const input = words_.where.open(begin, round_up(offset + bytes, row_bytes) - begin);
    return read_in_units(offset, row_bytes, words_.bytes(), [this, input](std::uint64_t /*row*/, byte_span out) {
      std::vector<std::array<std::uint32_t, 8>> squares(words_.dims.back() / 8);
      input->read(std::as_writable_bytes(std::span{squares}));
      for (std::size_t i = 0; i < squares.size(); ++i) {
        transpose_square(squares[i]);
        for (std::size_t row = 0; row < 8; ++row)
          std::memcpy(&out[(row * squares.size() + i) * sizeof(std::uint32_t)], &squares[i][order_[row]],
                      sizeof(std::uint32_t));
      }
    });
  }

 private:
  tensor words_;
  field_order order_;
};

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
  return {std::make_shared<nibble_rows_source>(with_last_axes_swapped(words), order)};
}

}  // namespace gpudiff::weights
