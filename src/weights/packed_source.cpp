#include "weights/packed_source.hpp"

#include <algorithm>

#include "kernels/backend.hpp"
#include "kernels/cpu/vector_kernels.hpp"
#include "weights/numbers.hpp"

namespace gpudiff::weights {

using std::uint32_t;
using std::uint64_t;

namespace {

view_recipe recipe_of_weight(packed_matrix const& matrix, uint64_t count, std::string const& layout,
                             std::span<tensor const> parts) {
  constexpr uint64_t values = packed_source::start_alignment;
  view_recipe recipe{layout,
                     {{matrix.codes, matrix.code_bytes(count), values * sizeof(float), matrix.code_bytes(values)}}};
  for (tensor const& part : parts) {
    recipe.settings += formatted(" {} {}", name_of(part.type), shape_text(part.dims));
    if (&part != parts.data()) recipe.inputs.push_back({part.where, part.bytes()});
  }
  return recipe;
}

}  // namespace

packed_source::packed_source(packed_matrix matrix, uint64_t count, std::string const& layout,
                             std::span<tensor const> parts)
    : view_source{recipe_of_weight(matrix, count, layout, parts)}, matrix_{std::move(matrix)}, count_{count} {}

uint64_t packed_source::code_bytes_to_read(uint64_t first, uint64_t count) const {
  return code_bytes(std::min(count_, round_up(first + count, start_alignment))) - code_bytes(first);
}

packed_source::tile_plan packed_source::plan_tile(uint64_t first, uint32_t count) const {
  scale_grid const& grid = matrix_.grid;
  tile_plan plan{{}, first / grid.matrix_columns, divide_up(first + count, grid.matrix_columns), 0};
  auto const reserve = [&](bool is_needed, uint64_t bytes) {
    uint32_t const offset = is_needed ? plan.bytes : 0;
    if (is_needed) plan.bytes += static_cast<uint32_t>(round_up(bytes, kernels::operand_alignment));
    return offset;
  };
  uint64_t const grid_bytes =
      sizeof(float) * grid.columns * (grid.row_of(plan.end_row - 1) + 1 - grid.row_of(plan.first_row));
  reserve(true, sizeof plan.header);
  plan.header = {
      .codes = kernels::make_operand(matrix_.code_type, reserve(true, code_bytes_to_read(first, count) + 16)),
      .bits = matrix_.bits,
      .swapped = matrix_.high_nibble_first ? 1U : 0U,
      .levels = reserve(matrix_.levels != nullptr, 16 * sizeof(float)),
      .columns = static_cast<uint32_t>(grid.matrix_columns),
      .first_column = static_cast<uint32_t>(first % grid.matrix_columns),
      .group_columns = static_cast<uint32_t>(grid.group_columns),
      .column_groups = reserve(matrix_.column_groups.has_value(), sizeof(uint32_t) * grid.matrix_columns),
      .row_starts = reserve(true, sizeof(uint32_t) * (plan.end_row - plan.first_row)),
      .scales = reserve(true, grid_bytes),
      .zeros = reserve(matrix_.zeros != nullptr, grid_bytes),
      .biases = reserve(matrix_.biases != nullptr, grid_bytes)};
  return plan;
}

uint32_t packed_source::tile_bytes(uint64_t first, uint32_t count) const { return plan_tile(first, count).bytes; }

std::unique_ptr<reader> packed_source::open(uint64_t offset, uint64_t bytes) const {
  constexpr uint64_t unit = 16 * start_alignment;
  uint64_t const first = offset / sizeof(float) / unit * unit;
  uint64_t const end = std::min(count_, round_up(divide_up(offset + bytes, sizeof(float)), unit));
  auto const tiles = std::make_shared<tile_reader>(*this, first, end - first);
  auto decode = [this, tiles, tile = std::vector<uint64_t>{},
                 values = std::vector<float>(unit + kernels::decoding_slack)](uint64_t number, byte_span out) mutable {
    auto const count = static_cast<uint32_t>(out.size() / sizeof(float));
    tile.resize(tile_bytes(number * unit, count) / sizeof(uint64_t));
    tiles->read(count, std::as_writable_bytes(std::span{tile}));
    kernels::best_vector_kernels().decode_packed(*reinterpret_cast<kernels::packed_tile const*>(tile.data()), count,
                                                 values.data());
    std::memcpy(out.data(), values.data(), out.size());
  };
  return read_in_units(offset, unit * sizeof(float), count_ * sizeof(float), std::move(decode));
}

packed_source::tile_reader::tile_reader(packed_source const& owner, uint64_t first, uint64_t count)
    : owner_{owner},
      matrix_{owner.matrix_},
      position_{first},
      end_{first + count},
      codes_{matrix_.codes.open(owner.code_bytes(first), owner.code_bytes_to_read(first, count))},
      levels_(matrix_.levels ? 16 : 0) {
  if (matrix_.levels) matrix_.levels(0, levels_);
  if (matrix_.column_groups) read_column_groups();
}

void packed_source::tile_reader::read_column_groups() {
  scale_grid const& grid = matrix_.grid;
  std::vector<float> groups(grid.matrix_columns);
  numbers_of (*matrix_.column_groups)(0, groups);
  bool is_even = true;
  column_groups_.reserve(groups.size());
  for (float const group : groups) {
    if (!(group >= 0 && group < static_cast<float>(grid.columns))) {
      fail(errc::corrupt_file, "the group index '{}' holds {} for column {}, but there are {}",
           matrix_.column_groups->name, group, column_groups_.size(), counted(grid.columns, "group"));
    }
    is_even = is_even && static_cast<uint32_t>(group) == column_groups_.size() / grid.group_columns;
    column_groups_.push_back(static_cast<uint32_t>(group));
  }
  if (is_even) column_groups_.clear();
}

/// Scales are often stored transposed, so that reading them costs less in large slabs.
void packed_source::tile_reader::hold_grid_rows(uint64_t first, uint64_t end) {
  constexpr uint64_t slab_scales = 1 << 16;
  if (end <= end_held_row_) return;
  scale_grid const& grid = matrix_.grid;
  uint64_t const end_of_range = grid.row_of((end_ - 1) / grid.matrix_columns) + 1;
  first_held_row_ = first;
  end_held_row_ = std::clamp(first + slab_scales / grid.columns, end, end_of_range);
  auto const load = [&](number_reader const& numbers, std::vector<float>& held) {
    if (!numbers) return;
    held.resize((end_held_row_ - first) * grid.columns);
    numbers(first * grid.columns, held);
  };
  load(matrix_.scales, scales_);
  load(matrix_.zeros, zeros_);
  load(matrix_.biases, biases_);
}

void packed_source::tile_reader::read(uint32_t count, byte_span out) {
  scale_grid const& grid = matrix_.grid;
  tile_plan plan = owner_.plan_tile(position_, count);
  kernels::packed_tile& header = plan.header;
  codes_->read(out.subspan(header.codes.offset, owner_.code_bytes_to_read(position_, count)));
  position_ += count;

  auto const put = [&](uint32_t offset, auto const* items, std::size_t size) {
    if (offset != 0) std::memcpy(&out[offset], items, size * sizeof *items);
  };
  if (column_groups_.empty()) header.column_groups = 0;
  put(header.column_groups, column_groups_.data(), column_groups_.size());
  put(header.levels, levels_.data(), levels_.size());
  uint64_t const first = grid.row_of(plan.first_row);
  uint64_t const end = grid.row_of(plan.end_row - 1) + 1;
  for (uint64_t row = plan.first_row; row < plan.end_row; ++row) {
    auto const start = static_cast<uint32_t>((grid.row_of(row) - first) * grid.columns);
    put(header.row_starts + static_cast<uint32_t>((row - plan.first_row) * sizeof start), &start, 1);
  }
  hold_grid_rows(first, end);
  for (auto const& [offset, held] :
       {std::pair{header.scales, &scales_}, {header.zeros, &zeros_}, {header.biases, &biases_}}) {
    if (offset != 0) put(offset, &(*held)[(first - first_held_row_) * grid.columns], (end - first) * grid.columns);
  }
  std::memcpy(out.data(), &header, sizeof header);
}

packed_source const* packed_tiles_of(tensor const& entry) {
  if (entry.type != dtype::f32 || entry.where.offset % (sizeof(float) * packed_source::start_alignment) != 0)
    return nullptr;
  return dynamic_cast<packed_source const*>(entry.where.data.get());
}

uint64_t stored_bytes(tensor const& entry) {
  packed_source const* const packed = packed_tiles_of(entry);
  return packed != nullptr ? packed->code_bytes(entry.count()) : entry.bytes();
}

}  // namespace gpudiff::weights
