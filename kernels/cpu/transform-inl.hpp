// Part of vector_kernels.cpp.
namespace gpudiff::kernels::HWY_NAMESPACE {

/// The F32 magnitudes, as bits, from which a type overflows and up to which it rounds to zero.
template <dtype Out>
constexpr i32 overflow_bits = Out == dtype::f16    ? 0x477FF000
                              : Out == dtype::bf16 ? 0x7F7F8000
                                                   : 0x7F800000;
template <dtype Out>
constexpr i32 underflow_bits = Out == dtype::f16    ? 0x33000000
                               : Out == dtype::bf16 ? 0x8000
                                                    : 0;

template <dtype Out>
HWY_INLINE void store_f32(hn::Vec<f32_tag> x, u8* out, u32 index) {
  if constexpr (Out == dtype::f32) {
    hn::StoreU(x, f32_tag{}, reinterpret_cast<float*>(out) + index);
  } else if constexpr (Out == dtype::bf16) {
    // Highway's own conversion truncates.
    hn::RebindToUnsigned<f32_tag> const tag;
    hn::Rebind<u16, f32_tag> const narrow_tag;
    auto const bits = hn::BitCast(tag, x);
    auto const odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(tag, 1));
    auto const rounded = hn::ShiftRight<16>(hn::Add(hn::Add(bits, odd), hn::Set(tag, 0x7FFF)));
    hn::StoreU(hn::DemoteTo(narrow_tag, hn::BitCast(i32_tag{}, rounded)), narrow_tag,
               reinterpret_cast<u16*>(out) + index);
  } else {
    hn::Rebind<hwy::float16_t, f32_tag> const half_tag;
    hn::StoreU(hn::DemoteTo(half_tag, x), half_tag, reinterpret_cast<hwy::float16_t*>(out) + index);
  }
}

template <transform_op Op, dtype A, dtype B, dtype Out>
HWY_NOINLINE bool whole_transform(u8 const* a, u8 const* b, float scale, u32 count, u8* out, loss_partial& loss) {
  i32_tag const tag;
  auto largest = hn::Zero(tag);
  auto underflowed = hn::Zero(tag);
  for (u32 i = 0; i < count; i += lanes_of<f32_tag>) {
    auto x = load_f32<A>(f32_tag{}, a, i);
    if constexpr (Op == transform_op::subtract) x = hn::Sub(load_f32<B>(f32_tag{}, b, i), x);
    if constexpr (Op == transform_op::add)
      x = hn::Add(x, hn::Mul(hn::Set(f32_tag{}, scale), load_f32<B>(f32_tag{}, b, i)));
    store_f32<Out>(x, out, i);
    auto const size = hn::BitCast(tag, hn::Abs(x));
    largest = hn::Max(largest, size);
    auto const lost = hn::And(hn::Gt(size, hn::Zero(tag)), hn::Lt(size, hn::Set(tag, underflow_bits<Out> + 1)));
    underflowed = count_where(tag, lost, underflowed);
  }
  loss.underflowed = static_cast<u64>(sum_of(tag, underflowed));
  return max_of(tag, largest) < overflow_bits<Out>;
}

inline bool transform(segment const& work, elements a, elements b, u8* out, loss_partial& result) {
  u32 const whole = work.count - work.count % lanes_of<f32_tag>;
  transformer tail;
  bool const done = with_float_type(work.out.type, [&]<dtype Out>() {
    return with_float_type(a.type, [&]<dtype A>() {
      if (work.op == transform_op::cast) {
        return whole_transform<transform_op::cast, A, A, Out>(a.data, a.data, 1, whole, out, tail.loss);
      }
      return with_float_type(b.type, [&]<dtype B>() {
        auto const run = work.op == transform_op::add ? whole_transform<transform_op::add, A, B, Out>
                                                      : whole_transform<transform_op::subtract, A, B, Out>;
        return run(a.data, b.data, static_cast<float>(work.scale), whole, out, tail.loss);
      });
    });
  });
  if (!done) return false;
  for (u32 i = whole; i < work.count; ++i) store_pattern(work.out.block_bytes, out, i, tail.apply(work, a, b, i));
  result = tail.loss;
  return true;
}

}  // namespace gpudiff::kernels::HWY_NAMESPACE
