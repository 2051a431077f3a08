#pragma once

#include <span>

#include "formats/checkpoint.hpp"

// Tensors as a conversion would have changed them. Each keeps its name and reads its original when it is read.
namespace gpudiff {

/// Whether its elements can be rearranged one by one at little cost. Those of a block type cannot be at all, and those
/// of a packed weight would have to be decoded on the host.
bool is_rearrangeable(tensor const& entry);

/// With two axes exchanged.
tensor transposed(tensor const& entry, std::size_t first = 0, std::size_t second = 1);

/// With its axes in this order.
tensor permuted(tensor const& entry, shape const& axes);

/// Along an axis of even length; or back, from two halves to alternate places.
tensor evens_then_odds(tensor const& entry, std::size_t axis, bool back = false);

/// `size` places of an axis, from `start`.
tensor slice_of(tensor const& entry, std::size_t axis, std::uint64_t start, std::uint64_t size);

/// Of tensors of one dtype that differ in that axis alone.
tensor concatenated(std::span<tensor const> parts, std::size_t axis);

/// Also true of a block type whose rows are whole blocks.
bool splits_into_heads(tensor const& entry, std::uint64_t heads);
/// From Hugging Face's order of a head's rows, two halves, to ggml's, pairs; or back.
tensor rope_permuted(tensor const& entry, std::uint64_t heads, bool back = false);

/// The first rows, which are the first bytes.
tensor first_rows(tensor const& entry, std::uint64_t rows);

/// The `number`th run of `dims` elements, which must be whole blocks.
tensor piece_of(tensor const& whole, shape const& dims, std::uint64_t number);

/// Tensors of one dtype and shape, one after the other along a new first axis.
tensor stacked(std::span<tensor const* const> parts);

/// In F32; or `back`, less one.
tensor plus_one(tensor const& entry, bool back = false);

/// Rounded to a float type.
tensor converted(tensor const& entry, dtype type);

}  // namespace gpudiff
