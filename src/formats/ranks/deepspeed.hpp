#pragma once

#include <string>
#include "formats/checkpoint.hpp"

namespace gpudiff::ranks {

/// mp_rank_00_model_states.pt, zero_pp_rank_0_mp_rank_00_optim_states.pt and the like.
bool is_deepspeed_file(std::string const& name);

/// Reads the folder of one step. The model is `module` in ZeRO's stages 1 and 2, and the FP32 weights in stage 3.
/// The root `fp32` gives those in any stage. The root `.` has the model under `module.`, and each rank's optimizer
/// file under `optimizer.rank_N.`.
checkpoint read_deepspeed(std::string const& folder, open_options const& options);

}  // namespace gpudiff::ranks
