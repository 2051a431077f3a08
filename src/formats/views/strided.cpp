#include "formats/views/rearranged.hpp"

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>
#include <vector>

#include "core/ranges.hpp"
#include "formats/views/view.hpp"

namespace gpudiff {
namespace {

/// All in bytes.
struct axis {
  std::uint64_t size;
  std::uint64_t from_step;
  std::uint64_t to_step;
};

/// Part of a view: the place of its first element in the storage and in the output, and its axes, outermost first.
struct box {
  std::uint64_t from;
  std::byte* to;
  std::vector<axis> axes;
};

std::vector<axis> simplified_axes(std::uint32_t element_bytes, shape const& dims, shape const& strides) {
  std::vector<axis> axes;
  std::uint64_t to_step = element_bytes;
  for (memory_view::axis const along : joined_axes(dims, steps_in_bytes(strides, element_bytes))) {
    axes.insert(axes.begin(), {along.size, static_cast<std::uint64_t>(along.step), to_step});
    to_step *= along.size;
  }
  return axes;
}

template <std::size_t Bytes>
void copy_elements(std::byte const* from, std::byte* to, axis along) {
#pragma GCC unroll 8
  for (std::uint64_t i = 0; i < along.size; ++i) std::memcpy(to + i * along.to_step, from + i * along.from_step, Bytes);
}

/// Gathers a slab of the output at a time. A transposed matrix is then read in runs of kilobytes, not of one element.
class gathering_reader final : public reader {
 public:
  gathering_reader(location const& storage, std::uint32_t element_bytes, std::vector<axis> const& axes,
                   std::uint64_t offset, std::uint64_t bytes)
      : storage_{storage}, element_bytes_{element_bytes}, axes_{axes}, next_{offset}, end_{offset + bytes} {}

  void read(byte_span out) override {
    while (!out.empty()) {
      if (unread_.empty()) fill_slab();
      std::size_t const bytes = std::min(out.size(), unread_.size());
      std::memcpy(out.data(), unread_.data(), bytes);
      out = out.subspan(bytes);
      unread_ = unread_.subspan(bytes);
    }
  }

 private:
  static constexpr std::uint64_t slab_bytes = 2 << 20;
  static constexpr std::uint64_t window_bytes = 128 << 10;
  /// A read of this much costs about as much as the call itself.
  static constexpr std::uint64_t free_bytes = 4 << 10;

  /// Takes the largest box that starts at `next_` and fits: whole inner axes, and a range of one.
  void fill_slab() {
    if (next_ >= end_) throw std::logic_error{"read past the range that was opened"};
    std::uint64_t const room = std::min(slab_bytes, end_ - next_);
    box part{0, nullptr, {}};
    std::uint64_t bytes = element_bytes_;
    for (axis const& along : axes_) {
      std::uint64_t const index = next_ / along.to_step % along.size;
      part.from += index * along.from_step;
      if (!part.axes.empty()) {
        part.axes.push_back(along);
      } else if (next_ % along.to_step == 0 && along.to_step <= room) {
        part.axes.push_back({std::min(along.size - index, room / along.to_step), along.from_step, along.to_step});
        bytes = part.axes[0].size * along.to_step;
      }
    }
    // No later slab has more room.
    if (!slab_) slab_ = std::make_unique_for_overwrite<std::byte[]>(room);
    part.to = slab_.get();
    gather(part);
    unread_ = byte_view{slab_.get(), bytes};
    next_ += bytes;
  }

  /// Halves the box along its widest stride until its stretch of the storage is small and mostly wanted.
  void gather(box& part) {
    std::uint64_t span = element_bytes_;
    std::uint64_t wanted = element_bytes_;
    axis* widest = nullptr;
    for (axis& along : part.axes) {
      span += (along.size - 1) * along.from_step;
      wanted *= along.from_step != 0 ? along.size : 1;
      if (along.size > 1 && (widest == nullptr || along.from_step > widest->from_step)) widest = &along;
    }
    if (widest == nullptr || span <= free_bytes ||
        (span <= window_bytes && (span <= 4 * wanted || widest->from_step <= free_bytes))) {
      if (window_.size() < span) window_.resize(span);
      storage_.open(part.from, span)->read(byte_span{window_}.first(span));
      return copy(window_.data(), part.to, part.axes);
    }
    std::uint64_t const size = widest->size;
    // A few columns side by side fill whole cache lines of the output.
    if (std::uint64_t const run = span - (size - 1) * widest->from_step;
        size <= 16 && run * size <= std::min(2 * window_bytes, 4 * wanted)) {
      std::uint64_t const pitch = round_up(run, 128) + 64;
      if (window_.size() < size * pitch) window_.resize(size * pitch);
      std::uint64_t const step = std::exchange(widest->from_step, pitch);
      for (std::uint64_t i = 0; i < size; ++i)
        storage_.open(part.from + i * step, run)->read(byte_span{window_}.subspan(i * pitch, run));
      copy(window_.data(), part.to, part.axes);
      widest->from_step = step;
      return;
    }
    std::uint64_t const half = size / 2;
    widest->size = half;
    gather(part);
    widest->size = size - half;
    part.from += half * widest->from_step;
    part.to += half * widest->to_step;
    gather(part);
    part.from -= half * widest->from_step;
    part.to -= half * widest->to_step;
    widest->size = size;
  }

  void copy(std::byte const* from, std::byte* to, std::span<axis const> axes) const {
    while (!axes.empty() && axes.back().size == 1) axes = axes.first(axes.size() - 1);
    if (axes.size() > 1) {
      for (std::uint64_t i = 0; i < axes[0].size; ++i)
        copy(from + i * axes[0].from_step, to + i * axes[0].to_step, axes.subspan(1));
      return;
    }
    axis const along = axes.empty() ? axis{1, element_bytes_, element_bytes_} : axes[0];
    if (along.from_step == element_bytes_ && along.to_step == element_bytes_) {
      std::memcpy(to, from, along.size * element_bytes_);
      return;
    }
    switch (element_bytes_) {
      case 1: return copy_elements<1>(from, to, along);
      case 2: return copy_elements<2>(from, to, along);
      case 4: return copy_elements<4>(from, to, along);
      case 8: return copy_elements<8>(from, to, along);
      default:
        for (std::uint64_t i = 0; i < along.size; ++i)
          std::memcpy(to + i * along.to_step, from + i * along.from_step, element_bytes_);
    }
  }

  location const& storage_;
  std::uint32_t element_bytes_;
  std::vector<axis> const& axes_;
  std::uint64_t next_;
  std::uint64_t end_;
  std::unique_ptr<std::byte[]> slab_;
  std::vector<std::byte> window_;
  byte_view unread_;
};

/// Large matrices, or a stack of them, that are transposed and have so long rows that few fit a slab.
std::optional<column_major> as_wide_transpose(location const& first, std::uint32_t element_bytes,
                                              std::vector<axis> const& axes) {
  constexpr std::uint64_t long_row = 8 << 10;
  constexpr std::uint64_t large_matrix = 16 << 20;
  constexpr std::uint64_t many_rows = 64;
  if (axes.size() < 2 || axes.size() > 3 || element_bytes > 8 || !std::has_single_bit(element_bytes))
    return std::nullopt;
  axis const down = axes[axes.size() - 2];
  axis const across = axes.back();
  if (down.from_step != element_bytes || across.from_step < down.size * element_bytes || down.size < many_rows ||
      down.to_step <= long_row || down.size * down.to_step < large_matrix)
    return std::nullopt;
  column_major stored{{}, element_bytes, down.size, across.size, across.from_step};
  for (std::uint64_t i = 0; i < (axes.size() == 3 ? axes[0].size : 1); ++i)
    stored.matrices.push_back(first.after(i * axes[0].from_step));
  return stored;
}

}  // namespace

bool is_row_major(shape const& dims, shape const& strides) {
  if (element_count(dims) == 0) return true;
  std::uint64_t expected = 1;
  for (std::size_t i = dims.size(); i-- > 0; expected *= dims[i]) {
    if (dims[i] != 1 && strides[i] != expected) return false;
  }
  return true;
}

std::vector<std::int64_t> steps_in_bytes(shape const& strides, std::uint32_t element_bytes) {
  return vector_from<std::int64_t>(strides, [=](std::uint64_t stride) { return stride * element_bytes; });
}

std::vector<memory_view::axis> joined_axes(shape const& dims, std::vector<std::int64_t> const& steps) {
  std::vector<memory_view::axis> axes;
  for (std::size_t i = dims.size(); i-- > 0;) {
    if (dims[i] == 1) continue;
    // Unsigned, since a file's strides could overflow.
    if (!axes.empty() && static_cast<std::uint64_t>(steps[i]) == axes.back().size * axes.back().step) {
      axes.back().size *= dims[i];
    } else {
      axes.push_back({dims[i], steps[i]});
    }
  }
  return axes;
}

std::uint64_t span_of_view(shape const& dims, shape const& strides) {
  std::uint64_t span = 1;
  for (std::size_t i = 0; i < dims.size(); ++i) span = checked_add(span, checked_multiply(dims[i] - 1, strides[i]));
  return span;
}

location strided(location const& first, std::uint32_t element_bytes, shape const& dims, shape const& strides) {
  if (is_row_major(dims, strides)) return first;
  if (auto own = first.data->strided_view(first.offset, element_bytes, dims, strides)) return {std::move(own)};
  std::vector<axis> const axes = simplified_axes(element_bytes, dims, strides);
  std::uint64_t const bytes = span_of_view(dims, strides) * element_bytes;
  axis const& outer = axes[0];
  location const gathered =
      view_of({formatted("strided {} {} {}", element_bytes, shape_text(dims), shape_text(strides)),
               {{first, bytes, outer.to_step, outer.from_step, 0, bytes - (outer.size - 1) * outer.from_step}}},
              [=](std::uint64_t offset, std::uint64_t wanted) {
                return std::make_unique<gathering_reader>(first, element_bytes, axes, offset, wanted);
              });
  std::optional<column_major> wide = as_wide_transpose(first, element_bytes, axes);
  // What is in memory is as quick to read across, and must not reach a disk.
  std::vector<file_range> files;
  if (wide) first.extents(0, 1, files);
  return wide && !files.empty() ? transposed_on_disk(std::move(*wide), gathered) : gathered;
}

}  // namespace gpudiff
