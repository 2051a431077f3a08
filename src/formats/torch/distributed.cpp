#include "formats/torch/distributed.hpp"

#include <algorithm>

#include "formats/torch/dtypes.hpp"

namespace gpudiff::torch {
namespace {

using pickle::heap;
using pickle::item;

/// Of `_rebuild_from_type_v2`, and of the `_rebuild_wrapper_subclass` that it calls.
constexpr std::size_t class_argument = 1, wrapper_arguments = 2, state_argument = 3;
constexpr std::size_t wrapper_dtype = 1, wrapper_dims = 2;

struct index_range {
  std::uint64_t start, size;
};

/// The indices along one axis that a rank holds, in the order in which it holds them.
using held_indices = std::vector<index_range>;

/// Part `index` of what torch.chunk makes of `whole`. The last parts may be short or empty.
index_range chunk_of(index_range whole, std::uint64_t parts, std::uint64_t index) {
  std::uint64_t const step = divide_up(whole.size, parts);
  std::uint64_t const skipped = std::min(whole.size, checked_multiply(step, index));
  return {whole.start + skipped, std::min(step, whole.size - skipped)};
}

/// Cuts what is held into `blocks`, and keeps part `index` of each. A plain Shard has one block.
held_indices shard_of(held_indices const& held, std::uint64_t blocks, std::uint64_t parts, std::uint64_t index) {
  constexpr std::uint64_t most_blocks = 1024;
  if (blocks == 0 || blocks > most_blocks || held.size() > most_blocks)
    fail(errc::unsupported, "its shards are interleaved in {} blocks, which is unsupported", blocks);
  std::uint64_t total = 0;
  for (index_range const range : held) total += range.size;
  held_indices kept;
  for (std::uint64_t block = 0; block < blocks; ++block) {
    index_range const wanted = chunk_of(chunk_of({0, total}, blocks, block), parts, index);
    std::uint64_t position = 0;
    for (index_range const range : held) {
      std::uint64_t const first = std::max(position, wanted.start);
      std::uint64_t const end = std::min(position + range.size, wanted.start + wanted.size);
      if (first < end) {
        std::uint64_t const start = range.start + (first - position);
        if (kept.empty() || kept.back().start + kept.back().size != start) kept.push_back({start, 0});
        kept.back().size += end - first;
      }
      position += range.size;
    }
  }
  return kept;
}

/// Older versions of torch keep a tensor of ranks, and newer ones a layout in one of two forms.
shape mesh_dims(heap const& objects, rebuilder& builder, item mesh) {
  if (item const ranks = objects.attribute(mesh, "mesh"); is_tensor(objects, ranks)) return builder.rebuild(ranks).dims;
  item const layout = objects.attribute(mesh, "_layout");
  item const axes = objects.attribute(layout, "axes");
  shape dims;
  for (item axis : objects.sequence(axes.is_container() ? axes : objects.attribute(layout, "shape"))) {
    if (axes.is_container()) axis = objects.attribute(axis, "shape");
    dims.push_back(axis.is_container() ? element_count(objects.counts(axis, "mesh size"))
                                       : heap::count(axis, "mesh size"));
  }
  if (dims.empty()) fail(errc::unsupported, "its device mesh is in a form that is unsupported");
  return dims;
}

void add_piece(distributed_tensor& whole, tensor const& local, shape corner, shape dims) {
  if (local.count() == 0 && element_count(dims) == 0) return;
  if (local.type != whole.type || local.dims != dims) {
    fail(errc::corrupt_file, "this rank's part is {} {}, but its place in {} needs {} {}", name_of(local.type),
         shape_text(local.dims), shape_text(whole.dims), name_of(whole.type), shape_text(dims));
  }
  whole.pieces.push_back({std::move(corner), std::move(dims), local.where});
}

tensor local_tensor(heap const& objects, rebuilder& builder, item found) {
  if (!is_tensor(objects, found)) fail(errc::unsupported, "this rank's part of it is not a plain tensor");
  return builder.rebuild(found);
}

void read_dtensor(heap const& objects, rebuilder& builder, item state, distributed_tensor& whole) {
  item const spec = objects.in_state(state, "_spec");
  item const mesh = objects.attribute(spec, "mesh");
  shape const grid = mesh_dims(objects, builder, mesh);
  whole.ranks = element_count(grid);
  item const place = objects.attribute(mesh, "_coordinate_on_dim");
  if (!place.is_container()) return;  // The rank is outside this mesh, and holds nothing.
  shape const coordinate = objects.counts(place, "mesh coordinate");
  std::span<item const> const placements = objects.sequence(objects.attribute(spec, "placements"));
  if (placements.size() != grid.size() || coordinate.size() != grid.size())
    fail(errc::corrupt_file, "its placements and coordinate do not fit its mesh {}", shape_text(grid));

  std::vector<held_indices> held;
  held.reserve(whole.dims.size());
  for (std::uint64_t const size : whole.dims) held.push_back({{0, size}});
  for (std::size_t i = 0; i < grid.size(); ++i) {
    std::string_view const placement = objects.function_of(placements[i]);
    if (placement.ends_with(".Replicate")) continue;
    bool const is_strided = placement.ends_with("._StridedShard");
    if (!is_strided && !placement.ends_with(".Shard"))
      fail(errc::unsupported, "its placement '{}' is unsupported; redistribute it before saving", placement);
    std::uint64_t const axis = heap::count(objects.attribute(placements[i], "dim"), "sharded dimension");
    if (axis >= held.size() || coordinate[i] >= grid[i])
      fail(errc::corrupt_file, "its shard lies outside its shape or its mesh {}", shape_text(grid));
    std::uint64_t const blocks =
        is_strided ? heap::count(objects.attribute(placements[i], "split_factor"), "split factor") : 1;
    held[axis] = shard_of(held[axis], blocks, grid[i], coordinate[i]);
  }
  shape corner;
  shape dims;
  for (held_indices const& ranges : held) {
    if (ranges.size() > 1) fail(errc::unsupported, "its shards are interleaved, which is unsupported");
    corner.push_back(ranges.empty() ? 0 : ranges[0].start);
    dims.push_back(ranges.empty() ? 0 : ranges[0].size);
  }
  add_piece(whole, local_tensor(objects, builder, objects.in_state(state, "_local_tensor")), std::move(corner),
            std::move(dims));
}

/// Its state is the local shards, the metadata of all shards, and the process group.
void read_sharded_tensor(heap const& objects, rebuilder& builder, item state, distributed_tensor& whole) {
  whole.ranks = heap::count(objects.attribute(objects.at(state, 2), "local_world_size"), "number of ranks");
  for (item const shard : objects.sequence(objects.at(state, 0))) {
    item const place = objects.attribute(shard, "metadata");
    add_piece(whole, local_tensor(objects, builder, objects.attribute(shard, "tensor")),
              objects.counts(objects.attribute(place, "shard_offsets"), "shard offset"),
              objects.counts(objects.attribute(place, "shard_sizes"), "shard size"));
  }
}

}  // namespace

bool is_distributed(heap const& objects, item found) {
  std::string_view const type = objects.text(objects.argument(found, class_argument));
  return type.starts_with("torch.distributed.") && (type.ends_with(".DTensor") || type.ends_with(".ShardedTensor"));
}

distributed_tensor rebuild_distributed(heap const& objects, rebuilder& builder, item found) {
  item const wrapper = objects.argument(found, wrapper_arguments);
  std::string_view const type_name = objects.text(objects.at(wrapper, wrapper_dtype));
  std::optional<dtype> const type = dtype_of_global(type_name);
  if (!type || values_per_element(*type) != 1) fail(errc::unsupported, "its dtype '{}' is unsupported", type_name);
  distributed_tensor whole{{{}, *type, objects.counts(objects.at(wrapper, wrapper_dims), "dimension")}};
  byte_size(whole.type, whole.dims);
  bool const is_dtensor = objects.text(objects.argument(found, class_argument)).ends_with(".DTensor");
  (is_dtensor ? read_dtensor : read_sharded_tensor)(objects, builder, objects.argument(found, state_argument), whole);
  return whole;
}

tensor join_pieces(distributed_tensor whole) {
  std::vector<tensor_box>& pieces = whole.pieces;
  std::ranges::stable_sort(pieces, [](tensor_box const& a, tensor_box const& b) { return a.corner < b.corner; });
  auto const is_replica = [](tensor_box const& a, tensor_box const& b) {
    return a.corner == b.corner && a.dims == b.dims;
  };
  pieces.erase(std::unique(pieces.begin(), pieces.end(), is_replica), pieces.end());
  location where = with_context("tensor '" + whole.name + "'", [&] {
    return assembled(whole.dims, traits_of(whole.type).block_bytes, std::move(pieces));
  });
  return {{std::move(whole.name), whole.type, std::move(whole.dims)}, std::move(where)};
}

}  // namespace gpudiff::torch
