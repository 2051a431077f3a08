#include "models/views.hpp"

#include <numeric>

#include "core/ranges.hpp"
#include "formats/views/rearranged.hpp"
#include "formats/views/view.hpp"
#include "weights/values.hpp"

namespace gpudiff {
namespace {

std::uint32_t width_of(tensor const& entry) { return traits_of(entry.type).block_bytes; }

/// Its values as `type`. What is `added` to each must be zero unless that is F32.
location values_as(tensor const& entry, dtype type, float added) {
  constexpr std::uint64_t whole_blocks = 256;
  std::uint64_t const width = bytes_of(type, 1);
  return view_of({formatted("{} as {} plus {}", name_of(entry.type), name_of(type), added),
                  {{entry.where, entry.bytes(), whole_blocks * width, bytes_of(entry.type, whole_blocks)}}},
                 [=](std::uint64_t offset, std::uint64_t bytes) {
                   return read_from(offset, [&, input = value_reader{entry, offset / width, bytes / width}](
                                                std::uint64_t /*at*/, byte_span out) mutable {
                     input.read_as(type, out);
                     if (added == 0) return;
                     for (float& number : std::span{reinterpret_cast<float*>(out.data()), out.size() / width})
                       number += added;
                   });
                 });
}

}  // namespace

bool is_rearrangeable(tensor const& entry) {
  return traits_of(entry.type).block_values == 1 && !entry.is_packed() && entry.count() != 0;
}

tensor transposed(tensor const& entry, std::size_t first, std::size_t second) {
  shape axes(entry.dims.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[first], axes[second]);
  return permuted(entry, axes);
}

tensor permuted(tensor const& entry, shape const& axes) {
  auto const in_order = [&](shape const& numbers) {
    return vector_from(axes, [&](std::uint64_t axis) { return numbers[axis]; });
  };
  shape const dims = in_order(entry.dims);
  location const data = strided(entry.where, width_of(entry), dims, in_order(row_major_strides(entry.dims)));
  return {{entry.name, entry.type, dims, entry.packed_as}, data};
}

tensor evens_then_odds(tensor const& entry, std::size_t axis, bool back) {
  tensor in_twos = entry;
  in_twos.dims[axis] /= 2;
  in_twos.dims.insert(in_twos.dims.begin() + static_cast<std::ptrdiff_t>(axis) + (back ? 0 : 1), 2);
  return {entry, transposed(in_twos, axis, axis + 1).where};
}

tensor slice_of(tensor const& entry, std::size_t axis, std::uint64_t start, std::uint64_t size) {
  shape const strides = row_major_strides(entry.dims);
  tensor part{entry, entry.where.after(start * strides[axis] * width_of(entry))};
  part.dims[axis] = size;
  if (!is_row_major(part.dims, strides)) part.where = strided(part.where, width_of(entry), part.dims, strides);
  return part;
}

tensor concatenated(std::span<tensor const> parts, std::size_t axis) {
  tensor whole = parts[0];
  shape corner(whole.dims.size());
  std::vector<tensor_box> chunks;
  for (tensor const& part : parts) {
    chunks.push_back({corner, part.dims, part.where});
    corner[axis] += part.dims[axis];
  }
  whole.dims[axis] = corner[axis];
  whole.where = assembled(whole.dims, width_of(whole), std::move(chunks));
  return whole;
}

bool splits_into_heads(tensor const& entry, std::uint64_t heads) {
  return entry.count() != 0 && !entry.dims.empty() && heads != 0 && heads <= entry.dims[0] &&
         entry.dims[0] % (2 * heads) == 0 && entry.count() / entry.dims[0] % traits_of(entry.type).block_values == 0;
}

tensor rope_permuted(tensor const& entry, std::uint64_t heads, bool back) {
  std::uint64_t const row = entry.count() / entry.dims[0] / traits_of(entry.type).block_values;
  std::uint64_t const half = entry.dims[0] / heads / 2;
  shape const dims = back ? shape{heads, 2, half, row} : shape{heads, half, 2, row};
  return {entry, strided(entry.where, width_of(entry), dims, {2 * half * row, row, (back ? 2 : half) * row, 1})};
}

tensor first_rows(tensor const& entry, std::uint64_t rows) {
  tensor part = entry;
  part.dims[0] = rows;
  return part;
}

tensor piece_of(tensor const& whole, shape const& dims, std::uint64_t number) {
  tensor piece = whole;
  piece.dims = dims;
  piece.where = whole.where.after(number * piece.bytes());
  return piece;
}

tensor stacked(std::span<tensor const* const> parts) {
  std::uint64_t const bytes = parts[0]->bytes();
  std::vector<tensor_box> chunks;
  chunks.reserve(parts.size());
  for (tensor const* part : parts) chunks.push_back({{chunks.size() * bytes}, {bytes}, part->where});
  tensor whole{*parts[0], assembled({parts.size() * bytes}, 1, std::move(chunks))};
  whole.dims.insert(whole.dims.begin(), parts.size());
  return whole;
}

tensor plus_one(tensor const& entry, bool back) {
  return {{entry.name, dtype::f32, entry.dims, entry.packed_as}, values_as(entry, dtype::f32, back ? -1.0F : 1.0F)};
}

tensor converted(tensor const& entry, dtype type) {
  return type == entry.type ? entry : tensor{{entry.name, type, entry.dims}, values_as(entry, type, 0)};
}

}  // namespace gpudiff
