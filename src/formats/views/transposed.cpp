#include "formats/views/rearranged.hpp"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <utility>

#include "formats/views/spilled.hpp"
#include "formats/views/view.hpp"

namespace gpudiff {
namespace {

/// The rows of a tile that are turned at a time, so that they stay in the cache.
constexpr std::uint64_t strip_rows = 32;

/// `pitch` is the bytes between columns of `from`. The rows of `to` follow each other.
template <std::size_t Bytes>
void turn_strip(std::byte const* from, std::uint64_t pitch, std::byte* to, std::uint64_t rows, std::uint64_t columns) {
  constexpr std::uint64_t group = 64 / Bytes;  // A cache line of the output.
  for (std::uint64_t column = 0; column < columns; column += group) {
    for (std::uint64_t row = 0; row < rows; ++row) {
      std::byte const* next = from + column * pitch + row * Bytes;
      std::byte* const line = to + (row * columns + column) * Bytes;
      std::uint64_t const count = std::min(group, columns - column);
#pragma GCC unroll 8
      for (std::uint64_t i = 0; i < count; ++i, next += pitch) std::memcpy(line + i * Bytes, next, Bytes);
    }
  }
}

/// Turns square tiles, so that reads are some kilobytes long whatever the size of the matrix.
location turned(column_major const& stored) {
  std::uint64_t const width = stored.element_bytes;
  auto* const turn = width == 1   ? turn_strip<1>
                     : width == 2 ? turn_strip<2>
                     : width == 4 ? turn_strip<4>
                                  : turn_strip<8>;
  std::uint64_t const side = width <= 2 ? 4096 : 2048;
  // Not a power of two, which would put all columns in one cache set.
  std::uint64_t const pitch = round_up(std::min(side, stored.rows) * width, 128) + 64;
  std::vector<std::byte> tile(std::min(side, stored.columns) * pitch);
  std::vector<std::byte> strip(strip_rows * side * width);
  auto const file = std::make_shared<spill_file>();
  std::vector<tensor_box> tiles;
  for (std::size_t matrix = 0; matrix < stored.matrices.size(); ++matrix) {
    for (std::uint64_t left = 0; left < stored.columns; left += side) {
      for (std::uint64_t top = 0; top < stored.rows; top += side) {
        std::uint64_t const rows = std::min(side, stored.rows - top);
        std::uint64_t const columns = std::min(side, stored.columns - left);
        for (std::uint64_t i = 0; i < columns; ++i) {
          stored.matrices[matrix]
              .open((left + i) * stored.column_step + top * width, rows * width)
              ->read(byte_span{tile}.subspan(i * pitch, rows * width));
        }
        std::uint64_t const start = file->reserve(rows * columns * width);
        tiles.push_back({{matrix * stored.rows + top, left}, {rows, columns}, {file, start}});
        for (std::uint64_t row = 0; row < rows; row += strip_rows) {
          std::uint64_t const height = std::min(strip_rows, rows - row);
          turn(&tile[row * width], pitch, strip.data(), height, columns);
          file->write(start + row * columns * width, byte_view{strip}.first(height * columns * width));
        }
      }
    }
  }
  return assembled({stored.matrices.size() * stored.rows, stored.columns}, stored.element_bytes, std::move(tiles));
}

class transposed_source final : public view_source {
 public:
  transposed_source(column_major stored, location gathered)
      : view_source{{"transposed", {{gathered, UINT64_MAX, 1, 1}}}},
        stored_{std::move(stored)},
        gathered_{std::move(gathered)} {}

  [[nodiscard]] std::unique_ptr<reader> open(std::uint64_t offset, std::uint64_t bytes) const override {
    location const copy = copy_for(bytes);
    if (!copy.data) return gathered_.open(offset, bytes);
    // The reader keeps the copy alive.
    return read_from(offset, [held = std::pair{copy, copy.open(offset, bytes)}](std::uint64_t /*at*/, byte_span out) {
      held.second->read(out);
    });
  }

 private:
  [[nodiscard]] location copy_for(std::uint64_t bytes) const {
    constexpr std::uint64_t small_read = 128 << 10;
    std::lock_guard const lock{mutex_};
    if (!copy_.data && !has_failed_ && bytes > small_read) {
      try {
        copy_ = turned(stored_);
      } catch (error const&) {
        has_failed_ = true;  // If the input is at fault, gathering fails too.
      }
    }
    // Whole passes are counted, so that a model of many such tensors needs room for only a few.
    served_ += bytes;
    if (served_ < stored_.matrices.size() * stored_.rows * stored_.columns * stored_.element_bytes) return copy_;
    served_ = 0;
    return std::exchange(copy_, {});
  }

  column_major stored_;
  location gathered_;
  mutable std::mutex mutex_;
  mutable location copy_;
  mutable std::uint64_t served_ = 0;
  mutable bool has_failed_ = false;
};

}  // namespace

location transposed_on_disk(column_major stored, location gathered) {
  return {std::make_shared<transposed_source>(std::move(stored), std::move(gathered))};
}

}  // namespace gpudiff
