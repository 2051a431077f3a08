#pragma once

#include "weights/layouts/layouts.hpp"

namespace gpudiff::weights {

/// Rows of 4-bit floats, low nibble first: MXFP4 if the scales are powers of two, else NVFP4.
inline recognised_weight fp4_weight(std::string name, tensor const& codes, tensor const& scales, std::string method) {
  bool const is_mx = scales.type == dtype::f8_e8m0;
  shape dims = codes.dims;
  dims.back() = 2 * bytes_of(codes.type, dims.back());
  std::uint64_t const group = is_mx ? 32 : 16;
  if (dims.back() % group != 0) fail_misfit(codes, formatted("rows of whole groups of {} codes", group));
  shape wanted = dims;
  wanted.back() /= group;
  if (scales.dims != wanted) fail_misfit(scales, shape_text(wanted));
  return {std::move(name),
          dims,
          {.codes = codes.where,
           .bits = 4,
           .levels = e2m1_levels(),
           .grid = {1, dims.back(), 1, group, wanted.back()},
           .scales = numbers_of(scales)},
          {.name = is_mx ? "MXFP4" : "NVFP4", .expected_error = is_mx ? mxfp4_error : nvfp4_error},
          std::move(method)};
}

}  // namespace gpudiff::weights
