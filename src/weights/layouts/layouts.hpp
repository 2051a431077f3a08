#pragma once

#include <optional>

#include "weights/candidate.hpp"
#include "weights/numbers.hpp"
#include "weights/reorder.hpp"
#include "weights/scales.hpp"

// Each is defined in the file of its name, and knows one tensor of each of its weights. It declines any other by name
// and dtype alone, since it is asked about every tensor of every model.
namespace gpudiff::weights {

using recognition_result = std::optional<recognised_weight>;

recognition_result as_awq(candidate& found);
recognition_result as_bitsandbytes(candidate& found);
recognition_result as_compressed_tensors(candidate& found);
recognition_result as_gguf_scale(candidate& found);
recognition_result as_gpt_oss(candidate& found);
recognition_result as_gptq(candidate& found);
recognition_result as_mlx(candidate& found);
recognition_result as_modelopt(candidate& found);
recognition_result as_onnx(candidate& found);
recognition_result as_scaled_bytes(candidate& found);

}  // namespace gpudiff::weights
