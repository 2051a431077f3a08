#include "formats/views/transposed.hpp"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <utility>

#include "core/error.hpp"
#include "formats/advancing_reader.hpp"
#include "formats/views/spilled.hpp"

namespace gpudiff {
namespace {

/// The rows of a tile that are turned at a time, so that they stay in the cache.
constexpr std::uint64_t strip_rows = 32;

template <std::size_t Bytes>
void turn_strip(std::byte const* from, std::byte* to, std::uint64_t rows, std::uint64_t columns, std::uint64_t pitch) {
  constexpr std::uint64_t group = 8;
  std::uint64_t column = 0;
  for (; column + group <= columns; column += group) {
    for (std::uint64_t row = 0; row < rows; ++row) {
#pragma GCC unroll 8
      for (std::uint64_t i = 0; i < group; ++i)
        std::memcpy(to + row * pitch + (column + i) * Bytes, from + (column + i) * pitch + row * Bytes, Bytes);
    }
  }
  for (; column < columns; ++column) {
    for (std::uint64_t row = 0; row < rows; ++row)
      std::memcpy(to + row * pitch + column * Bytes, from + column * pitch + row * Bytes, Bytes);
  }
}

/// Square tiles make both the reads and the writes some kilobytes long, whatever the size of the matrix.
void turn_matrix(column_major const& stored, location const& first, spill_file& file, std::uint64_t start) {
  std::uint64_t const width = stored.element_bytes;
  auto* const turn = width == 1   ? turn_strip<1>
                     : width == 2 ? turn_strip<2>
                     : width == 4 ? turn_strip<4>
                                  : turn_strip<8>;
  std::uint64_t const side = width <= 2 ? 4096 : 2048;
  std::uint64_t const pitch = side * width + 64;  // Not a power of two, which would put all columns in one cache set.
  std::vector<std::byte> tile(std::min(side, stored.columns) * pitch);
  std::vector<std::byte> strip(strip_rows * pitch);
  for (std::uint64_t top = 0; top < stored.rows; top += side) {
    std::uint64_t const rows = std::min(side, stored.rows - top);
    for (std::uint64_t left = 0; left < stored.columns; left += side) {
      std::uint64_t const columns = std::min(side, stored.columns - left);
      for (std::uint64_t i = 0; i < columns; ++i) {
        first.open((left + i) * stored.column_step + top * width, rows * width)
            ->read(byte_span{tile}.subspan(i * pitch, rows * width));
      }
      for (std::uint64_t row = 0; row < rows; ++row) {
        if (row % strip_rows == 0)
          turn(&tile[row * width], strip.data(), std::min(strip_rows, rows - row), columns, pitch);
        file.write(start + ((top + row) * stored.columns + left) * width,
                   byte_view{strip}.subspan(row % strip_rows * pitch, columns * width));
      }
    }
  }
}

class transposed_source final : public source {
 public:
  transposed_source(column_major stored, location gathered)
      : stored_{std::move(stored)}, gathered_{std::move(gathered)} {}

  [[nodiscard]] access pattern() const override { return access::gather; }
  [[nodiscard]] std::string origin() const override { return gathered_.data->origin(); }
  [[nodiscard]] std::unique_ptr<reader> open(std::uint64_t offset, std::uint64_t bytes) const override {
    std::shared_ptr<spill_file const> const file = file_for(bytes);
    if (!file) return gathered_.open(offset, bytes);
    return read_from(offset, [file](std::uint64_t at, byte_span out) { file->read(at, out); });
  }

 private:
  [[nodiscard]] std::shared_ptr<spill_file const> file_for(std::uint64_t bytes) const {
    constexpr std::uint64_t small_read = 128 << 10;
    std::uint64_t const matrix_bytes = stored_.rows * stored_.columns * stored_.element_bytes;
    std::uint64_t const total = matrix_bytes * stored_.matrices.size();
    std::lock_guard const lock{mutex_};
    if (!file_ && !has_failed_ && bytes > small_read) {
      try {
        auto const file = std::make_shared<spill_file>();
        for (std::size_t i = 0; i < stored_.matrices.size(); ++i)
          turn_matrix(stored_, stored_.matrices[i], *file, i * matrix_bytes);
        file_ = file;
      } catch (error const&) {
        has_failed_ = true;  // If the input is at fault, gathering fails too.
      }
    }
    // Whole passes are counted, so that a model of many such tensors needs room for only a few.
    served_ += bytes;
    if (served_ < total) return file_;
    served_ = 0;
    return std::exchange(file_, nullptr);
  }

  column_major stored_;
  location gathered_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<spill_file const> file_;
  mutable std::uint64_t served_ = 0;
  mutable bool has_failed_ = false;
};

}  // namespace

location transposed_on_disk(column_major stored, location gathered) {
  return {std::make_shared<transposed_source>(std::move(stored), std::move(gathered))};
}

}  // namespace gpudiff
