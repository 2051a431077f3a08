#pragma once

#include <string>
#include <vector>
#include "formats/checkpoint.hpp"

// Megatron's mp_rank_00/model_optim_rng.pt and Meta's consolidated.00.pth. Neither says along which axis a tensor was
// cut, so their ranks are read side by side. With several, each has its name as a prefix: `mp_rank_00.`.
namespace gpudiff::ranks {

bool is_megatron_rank(std::string const& name);
bool is_meta_rank(std::string const& name);

checkpoint read_megatron(std::string const& folder, open_options const& options);
checkpoint read_meta(std::string const& folder, open_options const& options);

}  // namespace gpudiff::ranks
