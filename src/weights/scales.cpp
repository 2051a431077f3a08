#include "weights/scales.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "core/ranges.hpp"
#include "weights/candidate.hpp"

namespace gpudiff {
namespace {

std::string_view leaf_of(std::string_view name) { return name.substr(name.rfind('.') + 1); }

/// The side of `boxes` boxes that cover `size`, or 0. Where they do not divide it, the last is short.
std::uint64_t box_side(std::uint64_t size, std::uint64_t boxes, std::vector<std::uint64_t> const& declared) {
  if (boxes == 1 || boxes == size) return size / boxes;
  for (std::uint64_t const side : declared) {
    if (side != 0 && divide_up(size, side) == boxes) return side;
  }
  if (!declared.empty()) return 0;
  std::uint64_t const power = std::bit_ceil(divide_up(size, boxes));
  return divide_up(size, power) == boxes ? power : size % boxes == 0 ? size / boxes : 0;
}

}  // namespace

bool is_packing_marker(std::string const& name) {
  return leaf_of(name) == "scaled_fp8" || leaf_of(name) == "comfy_quant";
}

bool is_activation_scale(std::string const& name) {
  constexpr std::array leaves{"activation_scale", "input_global_scale",
                              "input_scale",      "input_scale_ub",
                              "input_zero_point", "output_zero_point",
                              "k_zero_point",     "v_zero_point",
                              "k_scale",          "kv_scale",
                              "output_scale",     "qscale_act",
                              "prob_scale",       "q_scale",
                              "scale_input",      "v_scale"};
  return contains(leaves, leaf_of(name)) || is_packing_marker(name);
}

bool is_scale(tensor_header const& entry) {
  constexpr std::array leaves{"SCB",           "absmax",         "scale_weight",     "weight_global_scale",
                              "weight_scale",  "weight_scale_2", "weight_scale_inv", "pre_quant_scale",
                              "qscale_weight", "global_scale"};
  std::string_view const leaf = leaf_of(entry.name);
  return (leaf == "alpha" && entry.count() == 1) || contains(leaves, leaf) || is_activation_scale(entry.name);
}

namespace weights {

scale_grid grid_of(shape const& weight, tensor_header const& scales, std::vector<std::uint64_t> const& declared_sizes) {
  shape leading = scales.dims;
  while (!leading.empty() && leading.back() == 1) leading.pop_back();
  if (leading.size() < std::max<std::size_t>(weight.size(), 1) &&
      std::equal(leading.begin(), leading.end(), weight.begin())) {
    // Each scale covers one run of values, which is taken as rows of a handy length.
    std::uint64_t const run = element_count(weight) / scales.count();
    std::uint64_t const columns = run <= 1 << 20 ? run : weight.back();
    return {run / columns, columns, run / columns, columns, 1};
  }
  shape boxes = scales.dims;
  if (weight.size() == 2 && boxes.size() == 4 && boxes[1] == 1 && boxes[3] == 1) boxes = {boxes[0], boxes[2]};
  if (weight.size() >= 2 && boxes.size() == weight.size() &&
      std::equal(boxes.begin(), boxes.end() - 2, weight.begin())) {
    std::uint64_t const rows = weight.end()[-2];
    scale_grid const grid{rows, weight.back(), box_side(rows, boxes.end()[-2], declared_sizes),
                          box_side(weight.back(), boxes.back(), declared_sizes), boxes.back()};
    if (grid.group_rows != 0 && grid.group_columns != 0) return grid;
  }
  fail_misfit(scales, formatted("a scale for all, for each row or for each block of {}", shape_text(weight)));
}

double integer_error(std::uint32_t bits, scale_grid const& grid) {
  // The expected largest size among n normal values is near the mean of the Gumbel limit for 2n.
  double const logarithm =
      std::log(2 * static_cast<double>(std::max<std::uint64_t>(grid.group_rows * grid.group_columns, 4)));
  double const leading = std::sqrt(2 * logarithm);
  double const largest = leading - (std::log(logarithm) + 1.377) / (2 * leading);
  return 2 * largest / ((1U << bits) - 1) / std::sqrt(12.0);
}

}  // namespace weights
}  // namespace gpudiff
