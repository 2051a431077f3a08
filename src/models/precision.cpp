#include "models/precision.hpp"

#include <map>

#include "weights/scales.hpp"

namespace gpudiff {
namespace {

constexpr double not_known = unknown_precision.usual;

/// For values that are up to `largest_multiple` times an F16 scale, whose smallest step is 2^-24.
constexpr precision with_f16_scale(double usual, double largest_multiple) {
  return {usual, not_known, largest_multiple * 0x1p-25};
}

}  // namespace

precision precision_of(tensor_header const& entry) {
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
                                                {dtype::mxfp4, {weights::mxfp4_error, not_known, 0x1p-126}},
                                                {dtype::nvfp4, {weights::nvfp4_error, not_known, 0x1p-10}}};
  if (entry.is_packed()) return with_f16_scale(entry.packed_as->expected_error, 16);
  auto const found = known.find(entry.type);
  return found != known.end() ? found->second : unknown_precision;
}

}  // namespace gpudiff
