#pragma once

#include "formats/layout.hpp"

namespace gpudiff::torch {

/// A plain state dict, which has no place for metadata.
file_layout lay_out_state_dict(file_contents const& contents);

/// As Stable Diffusion tools expect a .ckpt: `state_dict` beside the metadata, or else beside Lightning's usual keys.
file_layout lay_out_wrapped(file_contents const& contents);

}  // namespace gpudiff::torch
