#pragma once

#include "kernels/common/survey.hpp"
#include "kernels/common/transform.hpp"

// Every method of merging is a weighted sum in F64, whose steps are the same on every backend.
namespace gpudiff::kernels {

struct combine_rule {
  /// The first input is a base. The others' differences from it are summed, multiplied by `scale` and added to it.
  bool has_base = false;
  /// Only the terms that have the sign of the whole sum count.
  bool elects_sign = false;
  /// Their weights' sum is the divisor, unless it is zero.
  bool divides_by_elected = false;
  double divisor = 1;
  double scale = 1;
};

struct combine_term {
  operand source{};
  delta_filter filter{};
  double weight = 1;
};

/// Lies in a batch's input, with a term for each input after it.
struct combine_tile {
  combine_rule rule;
  u32 inputs;

  [[nodiscard]] GPUDIFF_SHARED combine_term const& term(u32 input) const {
    return reinterpret_cast<combine_term const*>(this + 1)[input];
  }
};

/// The bits of an F64 that an F32 lacks.
constexpr u64 bits_below_single = (u64{1} << 29) - 1;

/// On its way to a narrower type a value is rounded to odd, so that the two roundings give what one would.
GPUDIFF_SHARED float single_for(dtype type, double x) {
  u64 const bits = same_bits<u64>(x);
  u64 const odd = (bits | ((bits & bits_below_single) + bits_below_single)) & ~bits_below_single;
  return static_cast<float>(type == dtype::f32 ? x : same_bits<double>(odd));
}

/// One element of the output, as its inputs come.
struct blend {
  double first = 0;
  /// Without an election, `rising` has all terms. Negative zero changes no sum.
  double rising = -0.0, falling = -0.0, rising_weight = 0, falling_weight = 0;

  GPUDIFF_SHARED void add(combine_rule const& rule, combine_term const& term, u32 input, double x, u32 index,
                          u32& spoiled_by) {
    if (input == 0) first = x;
    if ((!is_finite(x) || !is_finite(first)) && x != first) {
      u32 const culprit = (is_finite(x) ? 0 : input) + 1;
      spoiled_by = culprit > spoiled_by ? culprit : spoiled_by;
    }
    if (input == 0 && rule.has_base) return;
    double const base = rule.has_base ? first : 0;
    double const step = (x - base) * (term.weight * share_kept(term.filter, base, x, index));
    rising += !rule.elects_sign || step > 0 ? step : 0;
    if (!rule.elects_sign) return;
    falling += step > 0 ? 0 : step;
    rising_weight += step > 0 ? term.weight : 0;
    falling_weight += step < 0 ? term.weight : 0;
  }

  [[nodiscard]] GPUDIFF_SHARED double result(combine_rule const& rule) const {
    bool const rises = !rule.elects_sign || rising + falling >= 0;
    double const elected = rises ? rising_weight : falling_weight;
    double const mixed = (rises ? rising : falling) / (!rule.divides_by_elected ? rule.divisor
                                                       : elected != 0           ? elected
                                                                                : 1);
    return rule.has_base ? first + rule.scale * mixed : mixed;
  }

  /// An infinity that all inputs have, as in an attention mask, stays.
  GPUDIFF_SHARED u64 pattern(combine_rule const& rule, dtype type, transformer& converter) const {
    double const x = is_finite(first) ? result(rule) : first;
    return converter.encode_float(type == dtype::f64 || is_nan(x) ? x : single_for(type, x), is_finite(first), type);
  }
};

}  // namespace gpudiff::kernels
