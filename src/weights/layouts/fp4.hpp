#pragma once

#include "weights/layouts/layouts.hpp"

namespace gpudiff::weights {

/// Rows of 4-bit floats, low nibble first: MXFP4 if the scales are powers of two, else NVFP4.
inline recognised_weight fp4_weight(std::string name, tensor const& codes, tensor const& scales, std::string method) {
  bool const is_mx = scales.type == dtype::f8_e8m0;
  shape dims = codes.dims;
  dims.back() = 2 * bytes_of(codes.type, dims.back());
  shape wanted = dims;
  wanted.back() = divide_up(dims.back(), is_mx ? 32 : 16);
  if (scales.dims != wanted) fail_misfit(scales, shape_text(wanted));
  return {std::move(name),
          dims,
          {.codes = codes.where,
           .bits = 4,
           .levels = e2m1_levels(),
           .grid = {1, dims.back(), 1, is_mx ? 32U : 16U, wanted.back()},
           .scales = numbers_of(scales)},
          {.name = is_mx ? "MXFP4" : "NVFP4", .expected_error = is_mx ? mxfp4_error : nvfp4_error},
          std::move(method)};
}

}  // namespace gpudiff::weights
