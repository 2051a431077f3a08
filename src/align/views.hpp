#pragma once

#include <span>

#include "formats/checkpoint.hpp"

// Tensors as a conversion would have changed them. Each keeps its name and reads its original when it is read.
namespace gpudiff {

/// Whether its elements can be rearranged one by one, which those of a block type cannot.
bool is_rearrangeable(tensor const& entry);

tensor transposed(tensor const& matrix);

bool splits_into_heads(tensor const& entry, std::uint64_t heads);
/// From Hugging Face's order of a head's rows, two halves, to ggml's, pairs; or back.
tensor rope_permuted(tensor const& entry, std::uint64_t heads, bool back = false);

/// The first rows, which are the first bytes.
tensor first_rows(tensor const& entry, std::uint64_t rows);

/// Tensors of one dtype and shape, along a new first axis.
tensor stacked(std::span<tensor const> parts);

/// In F32.
tensor plus_one(tensor const& entry);

/// Whether `scale` has one value for the tensor, for each row, or for each block of a matrix.
bool scales(tensor const& scale, tensor const& weight);
/// In F32.
tensor times_scale(tensor const& weight, tensor const& scale);

}  // namespace gpudiff
