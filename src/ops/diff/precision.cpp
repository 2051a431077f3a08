#include "ops/diff/precision.hpp"

#include <cmath>
#include <map>

namespace gpudiff {

precision precision_of(tensor_pair const& pair) {
  if (pair.same_type()) return unknown_precision;
  precision const a = precision_of(*pair.a);
  precision const b = precision_of(*pair.b);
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
