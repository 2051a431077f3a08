#pragma once

#include <array>
#include <span>
#include <string>

#include "formats/checkpoint.hpp"
#include "formats/torch/container.hpp"
#include "formats/torch/distributed.hpp"

namespace gpudiff::torch {

inline constexpr std::array usual_roots{"state_dict", "model", "module", "model_state_dict"};

/// A file that may be one rank's of many.
struct rank_contents {
  checkpoint index;
  /// These are not among the index's tensors.
  std::vector<distributed_tensor> distributed;
};

/// The tensors below the key `root` of a torch.save file; `.` is the whole file. With an empty `root`, they are those
/// of the first of `usual` that is a dict of tensors, else the whole file's. Whatever else it holds is in `unread`.
rank_contents read_rank(container const& file, std::string const& path, std::string const& root,
                        std::span<char const* const> usual = usual_roots);

/// For a file that stands alone, whose distributed tensors must be whole.
checkpoint as_whole(rank_contents contents);

inline checkpoint read(container const& file, std::string const& path, std::string const& root) {
  return as_whole(read_rank(file, path, root));
}

/// The numbers, flags and strings that lie directly in a dict or an object, by name.
object scalars_in(pickle::heap const& objects, pickle::item parent);

/// A TorchScript module may list its parameters again, as an LSTM does in `_flat_weights`.
void drop_listed_aliases(container const& file, checkpoint& index);

}  // namespace gpudiff::torch
