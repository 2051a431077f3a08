// GGUF's NVFP4 blocks have no room for the second scale, which is `NAME.scale`: one value, or one for each expert.
#include "weights/layouts/layouts.hpp"

namespace gpudiff::weights {

recognition_result as_gguf_scale(candidate& found) {
  std::optional<std::string> const module = found.seen.type == dtype::nvfp4 ? found.module_of("weight") : std::nullopt;
  if (!module || !found.has(*module + "scale")) return std::nullopt;
  tensor const blocks = found.take(found.seen.name);
  tensor const scales = found.take_scales(*module + "scale");
  return recognised_weight{blocks.name,
                           blocks.dims,
                           {.codes = blocks.where,
                            .code_type = blocks.type,
                            .grid = grid_of(blocks.dims, scales),
                            .scales = numbers_of(scales)},
                           {.name = "NVFP4", .expected_error = nvfp4_error},
                           "gguf"};
}

}  // namespace gpudiff::weights
