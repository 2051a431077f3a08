#include "ops/diff/precision.hpp"

#include <cmath>
#include <map>

#include "engine/measures/statistics.hpp"
#include "weights/scales.hpp"

namespace gpudiff {
namespace {

constexpr precision unknown_precision{undefined, undefined, undefined};

/// For values that are up to `largest_multiple` times an F16 scale, whose smallest step is 2^-24.
constexpr precision with_f16_scale(double usual, double largest_multiple) {
  return {usual, undefined, largest_multiple * 0x1p-25};
}

precision precision_of_type(tensor const& entry) {
  // The block types' errors are those of ggml's own quantizers. The types of under 1.5 bits, and the ternary ones, are
  // for weights that were trained to fit them, and so explain none.
  static std::map<dtype, precision> const known{{dtype::f64, {0, 0, 0}},
                                                {dtype::f32, {0, 0x1p-24, 0x1p-150}},
                                                {dtype::f16, {0.0002, 0x1p-11, 0x1p-25}},
                                                {dtype::bf16, {0.0017, 0x1p-8, 0x1p-134}},
                                                {dtype::f8_e4m3, {weights::e4m3_error, 0x1p-4, 0x1p-10}},
                                                {dtype::f8_e5m2, {weights::e5m2_error, 0x1p-3, 0x1p-17}},
                                                {dtype::f8_e4m3fnuz, {weights::e4m3_error, 0x1p-4, 0x1p-11}},
                                                {dtype::f8_e5m2fnuz, {weights::e5m2_error, 0x1p-3, 0x1p-18}},
                                                {dtype::q8_0, with_f16_scale(0.0053, 127)},
                                                {dtype::q6_k, with_f16_scale(0.018, 32 * 128)},
                                                {dtype::q5_k, with_f16_scale(0.036, 31 * 63)},
                                                {dtype::q5_1, with_f16_scale(0.038, 32)},
                                                {dtype::q5_0, with_f16_scale(0.042, 16)},
                                                {dtype::q4_k, with_f16_scale(0.071, 15 * 63)},
                                                {dtype::q4_1, with_f16_scale(0.078, 16)},
                                                {dtype::q4_0, with_f16_scale(0.086, 8)},
                                                {dtype::iq4_nl, with_f16_scale(0.076, 127)},
                                                {dtype::iq4_xs, with_f16_scale(0.077, 127 * 32)},
                                                {dtype::q3_k, with_f16_scale(0.15, 4 * 32)},
                                                {dtype::q2_k, with_f16_scale(0.3, 3 * 15)},
                                                {dtype::iq3_s, with_f16_scale(0.17, 15 * 31)},
                                                {dtype::iq3_xxs, with_f16_scale(0.21, 62 * 8)},
                                                {dtype::iq2_s, with_f16_scale(0.27, 43 * 4)},
                                                {dtype::iq2_xs, with_f16_scale(0.3, 43 * 4)},
                                                {dtype::iq2_xxs, with_f16_scale(0.34, 43 * 4)},
                                                {dtype::iq1_m, with_f16_scale(0.45, 17)},
                                                {dtype::iq1_s, with_f16_scale(0.49, 17)},
                                                {dtype::mxfp4, {weights::mxfp4_error, undefined, 0x1p-126}},
                                                {dtype::nvfp4, {weights::nvfp4_error, undefined, 0x1p-10}}};
  if (entry.is_packed()) return with_f16_scale(entry.packed_as->expected_error, 16);
  auto const found = known.find(entry.type);
  return found != known.end() ? found->second : unknown_precision;
}

}  // namespace

precision precision_of(tensor_pair const& pair) {
  if (pair.same_type()) return unknown_precision;
  precision const a = precision_of_type(*pair.a);
  precision const b = precision_of_type(*pair.b);
  // Both may have been rounded from a third, in opposite directions.
  return {std::hypot(a.usual, b.usual), a.unit + b.unit + 2 * a.unit * b.unit, a.underflow + b.underflow};
}

std::optional<double> half_step_of(tensor_pair const& pair) {
  // The types with a minimum spread their steps over the block's range, which is at most twice its largest value.
  static std::map<dtype, double> const known{
      {dtype::f64, 0},         {dtype::f32, 0},         {dtype::f16, 0},
      {dtype::bf16, 0},        {dtype::q4_0, 1.0 / 16}, {dtype::q4_1, 1.0 / 15},
      {dtype::q5_0, 1.0 / 32}, {dtype::q5_1, 1.0 / 31}, {dtype::q8_0, 1.0 / 254}};
  // For the rounding of the scale, and of a 16-bit copy on the way.
  constexpr double slack = 0x1p-9;
  if (pair.a->is_packed() || pair.b->is_packed() || !known.contains(pair.a->type) || !known.contains(pair.b->type))
    return std::nullopt;
  return known.at(pair.a->type) + known.at(pair.b->type) + slack;
}

bool has_quantized_side(tensor_pair const& pair) {
  return is_quantized(pair.a->type) || is_quantized(pair.b->type) || pair.a->is_packed() || pair.b->is_packed();
}

}  // namespace gpudiff
