#pragma once

#include <array>
#include <string>

#include "formats/checkpoint.hpp"
#include "formats/torch/container.hpp"

namespace gpudiff::torch {

inline constexpr std::array usual_roots{"state_dict", "model", "module", "model_state_dict"};

/// The tensors below the key `root` of a torch.save file; `.` is the whole file. With an empty `root`, they are those
/// of the first of `usual_roots` that is a dict of tensors, else the whole file's.
checkpoint read(container const& file, std::string const& path, std::string const& root);

}  // namespace gpudiff::torch
