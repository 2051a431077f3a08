// gpt-oss: MXFP4 `_blocks` [experts, out, in / 32, 16] and `_scales`. The unquantized tensor is [experts, in, out].
#include "weights/layouts/layouts.hpp"

namespace gpudiff::weights {

recognition_result as_gpt_oss(candidate& found) {
  constexpr std::string_view suffix = "_blocks";
  tensor const& seen = found.seen;
  if (seen.type != dtype::u8 || !seen.name.ends_with(suffix) || seen.dims.size() != 4 || seen.dims[3] != 16)
    return std::nullopt;
  std::string const name = seen.name.substr(0, seen.name.size() - suffix.size());
  tensor words = viewed_as(found.take(seen.name), dtype::u32);
  words.dims = {seen.dims[0], seen.dims[1], 4 * seen.dims[2]};
  tensor const scales = found.take_scales(name + "_scales");
  if (shape const wanted(seen.dims.begin(), seen.dims.end() - 1); scales.dims != wanted)
    fail_misfit(scales, shape_text(wanted));
  shape const dims{seen.dims[0], 32 * seen.dims[2], seen.dims[1]};
  return recognised_weight{name,
                           dims,
                           {.codes = transposed_nibbles(words, in_order),
                            .bits = 4,
                            .levels = e2m1_levels(),
                            .grid = {dims[1], dims[2], 32, 1, dims[2]},
                            .scales = numbers_of(with_last_axes_swapped(scales))},
                           {.name = "MXFP4", .expected_error = mxfp4_error},
                           "mxfp4"};
}

}  // namespace gpudiff::weights
