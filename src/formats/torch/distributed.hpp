#pragma once

#include <vector>

#include "formats/torch/rebuild.hpp"
#include "formats/views/rearranged.hpp"

namespace gpudiff::torch {

/// What one rank's file holds of a DTensor or a ShardedTensor. The header is the whole tensor's.
struct distributed_tensor : tensor_header {
  std::vector<tensor_box> pieces{};
  /// How many ranks it was spread over.
  std::uint64_t ranks = 0;
};

bool is_distributed(pickle::heap const& objects, pickle::item found);

/// The result has no name.
distributed_tensor rebuild_distributed(pickle::heap const& objects, rebuilder& builder, pickle::item found);

/// Puts the pieces together. Of replicas, the first is taken. A gap is an error.
tensor join_pieces(distributed_tensor whole);

}  // namespace gpudiff::torch
