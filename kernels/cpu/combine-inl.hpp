// Part of vector_kernels.cpp.
namespace gpudiff::kernels::HWY_NAMESPACE {

/// The twin of `blend`, for a run of elements.
struct blend_run {
  f64_run base, rising, falling, rising_weight, falling_weight;
};

template <bool Elects, thinning Kind>
void add_term(blend_run& sums, f64_run const& values, combine_term const& term, u32 first) {
  f64_tag const tag;
  auto const weight = hn::Set(tag, term.weight);
  lane_filter<Kind> filter{term.filter, first};
  HWY_UNROLL(2)
  for (u32 i = 0; i < survey_lanes; i += lanes_of<f64_tag>) {
    auto const base = sums.base.at(i);
    auto const step = hn::Mul(hn::Sub(values.at(i), base), hn::Mul(weight, filter.next(base, values.at(i))));
    if constexpr (Elects) {
      auto const rises = hn::Gt(step, hn::Zero(tag));
      sums.rising.add(i, hn::IfThenElseZero(rises, step));
      sums.falling.add(i, hn::IfThenZeroElse(rises, step));
      sums.rising_weight.add(i, hn::IfThenElseZero(rises, weight));
      sums.falling_weight.add(i, hn::IfThenElseZero(hn::Lt(step, hn::Zero(tag)), weight));
    } else {
      sums.rising.add(i, step);
    }
  }
}

/// The usual term, straight from its stored values.
template <dtype Type>
bool add_whole_term(blend_run& sums, u8 const* data, double weight, u32 first) {
  HWY_UNROLL(4)
  for (u32 i = 0; i < survey_lanes; i += lanes_of<f64_tag>)
    sums.rising.add(i, hn::Mul(hn::Sub(load_f64<Type>(data, first + i), sums.base.at(i)), hn::Set(f64_tag{}, weight)));
  return true;
}

/// False if a result is not finite.
template <bool Elects>
bool store_blend(blend_run const& sums, combine_rule const rule, dtype type, float* out) {
  f64_tag const tag;
  hn::RebindToUnsigned<f64_tag> const bits_tag;
  auto const below = hn::Set(bits_tag, type == dtype::f32 ? 0 : bits_below_single);
  auto largest = hn::Zero(signed_tag{});
  for (u32 i = 0; i < survey_lanes; i += lanes_of<f64_tag>) {
    auto x = sums.rising.at(i);
    auto divisor = hn::Set(tag, rule.divisor);
    if constexpr (Elects) {
      auto const rises = hn::Ge(hn::Add(x, sums.falling.at(i)), hn::Zero(tag));
      x = hn::IfThenElse(rises, x, sums.falling.at(i));
      auto const elected = hn::IfThenElse(rises, sums.rising_weight.at(i), sums.falling_weight.at(i));
      if (rule.divides_by_elected) divisor = hn::IfThenElse(hn::Eq(elected, hn::Zero(tag)), hn::Set(tag, 1), elected);
    }
    if (rule.divides_by_elected || rule.divisor != 1) x = hn::Div(x, divisor);
    if (rule.has_base) x = hn::Add(sums.base.at(i), hn::Mul(hn::Set(tag, rule.scale), x));
    auto const bits = hn::BitCast(bits_tag, x);
    auto const odd = hn::AndNot(below, hn::Or(bits, hn::Add(hn::And(bits, below), below)));
    auto const single = hn::DemoteTo(single_tag{}, hn::BitCast(tag, odd));
    hn::StoreU(single, single_tag{}, out + i);
    largest = hn::Max(largest, hn::BitCast(signed_tag{}, hn::Abs(single)));
  }
  // The portable target's narrowing stops at the largest F32, so that one is declined too.
  return max_of(signed_tag{}, largest) < static_cast<i32>(f32_infinity - 1);
}

template <bool Elects>
bool combine_runs(combine_tile const& tile, elements const* inputs, u32 count, dtype type, float* out) {
  constexpr std::array adders{add_term<Elects, thinning::none>, add_term<Elects, thinning::by_magnitude>,
                              add_term<Elects, thinning::at_random>};
  blend_run sums{};
  f64_run values{};
  for (u32 first = 0; first < count; first += survey_lanes) {
    for (u32 i = 0; i < survey_lanes; i += lanes_of<f64_tag>) {
      sums.rising.set(i, hn::Set(f64_tag{}, -0.0));
      if constexpr (!Elects) continue;
      sums.falling.set(i, hn::Set(f64_tag{}, -0.0));
      sums.rising_weight.set(i, hn::Zero(f64_tag{}));
      sums.falling_weight.set(i, hn::Zero(f64_tag{}));
    }
    if (tile.rule.has_base) load_run(inputs[0], first, count, sums.base);
    for (u32 input = tile.rule.has_base ? 1 : 0; input < tile.inputs; ++input) {
      combine_term const& term = tile.term(input);
      if (!Elects && term.filter.kind == thinning::none && first + survey_lanes <= count &&
          with_float_type(inputs[input].type, [&]<dtype Type>() {
            return add_whole_term<Type>(sums, inputs[input].data, term.weight, first);
          }))
        continue;
      load_run(inputs[input], first, count, values);
      adders[static_cast<std::size_t>(term.filter.kind)](sums, values, term, first);
    }
    if (!store_blend<Elects>(sums, tile.rule, type, out + first)) return false;
  }
  return true;
}

inline bool combine(combine_tile const& tile, elements const* inputs, u32 count, dtype type, float* out) {
  return type != dtype::f64 &&
         (tile.rule.elects_sign ? combine_runs<true> : combine_runs<false>)(tile, inputs, count, type, out);
}

}  // namespace gpudiff::kernels::HWY_NAMESPACE
