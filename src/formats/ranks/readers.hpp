#pragma once

#include <string>
#include <vector>

#include "formats/checkpoint.hpp"

// Saves from many ranks: how their files are named, and how they are joined.
namespace gpudiff::ranks {

/// mp_rank_00_model_states.pt, zero_pp_rank_0_mp_rank_00_optim_states.pt and the like.
bool is_deepspeed_file(std::string const& name);

/// Reads the folder of one step. The model is `module` in ZeRO's stages 1 and 2, and the FP32 weights in stage 3.
/// The root `fp32` gives those in any stage. The root `.` has the model under `module.`, and each rank's optimizer
/// file under `optimizer.rank_N.`.
checkpoint read_deepspeed(std::string const& folder, open_options const& options);

/// What ds_to_universal makes of a step: a folder for each trained parameter, with its FP32 values and its moments.
bool is_universal(store const& files, std::string const& folder);
checkpoint read_universal(std::string const& folder, open_options const& options);

bool is_megatron_rank(std::string const& name);
bool is_meta_rank(std::string const& name);

checkpoint read_megatron(std::string const& folder, open_options const& options);
checkpoint read_meta(std::string const& folder, open_options const& options);

bool has_rank_in_name(std::string const& name);

/// Whether these names differ only in their rank, and are more than one file with a number in its name.
bool are_files_of_ranks(std::vector<std::string> const& names);

/// Reads the file at `path` and those of the other ranks beside it. DTensors and ShardedTensors are joined. Files
/// without any are read side by side, under `rank_0.` and so on.
checkpoint read_per_rank(std::string const& path, open_options const& options);

}  // namespace gpudiff::ranks
