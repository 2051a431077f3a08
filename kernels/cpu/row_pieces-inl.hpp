// Part of vector_kernels.cpp.
namespace gpudiff::kernels::HWY_NAMESPACE {

#if HWY_TARGET == HWY_SCALAR
constexpr auto row_pieces = scalar_row_pieces;  // A vector of one lane cannot be shuffled.
#else
using piece_tag = hn::CappedTag<float, 8>;

/// Of magnitudes. As integers they take other units of the processor than the products do.
template <typename Vector>
HWY_INLINE Vector larger(Vector x, Vector y) {
  hn::RebindToSigned<hn::DFromV<Vector>> const integers;
  return hn::BitCast(hn::DFromV<Vector>{}, hn::Max(hn::BitCast(integers, x), hn::BitCast(integers, y)));
}

/// Within each four lanes: [x0 + x2, y0 + y2, x1 + x3, y1 + y3], or their maxima.
template <bool Largest, typename Vector>
HWY_INLINE Vector fold_two(Vector x, Vector y) {
  hn::DFromV<Vector> const tag;
  Vector const low = hn::InterleaveLower(tag, x, y);
  Vector const high = hn::InterleaveUpper(tag, x, y);
  return Largest ? larger(low, high) : hn::Add(low, high);
}

/// Reducing the five figures side by side takes half the shuffles of one after the other. Returns the sums.
template <dtype A, dtype B, typename Tag>
HWY_INLINE auto whole_piece(Tag tag, u8 const* a, u8 const* b, u32 first, piece_sums& out) {
  hn::Vec<Tag> dd = hn::Zero(tag), aa = dd, bb = dd, largest_a = dd, largest_b = dd;
  HWY_UNROLL(8)
  for (u32 i = 0; i < piece_values; i += lanes_of<Tag>) {
    auto const x = load_f32<A>(tag, a, first + i);
    auto const y = load_f32<B>(tag, b, first + i);
    dd = hn::MulAdd(hn::Sub(y, x), hn::Sub(y, x), dd);
    aa = hn::MulAdd(x, x, aa);
    bb = hn::MulAdd(y, y, bb);
    largest_a = i == 0 ? hn::Abs(x) : larger(largest_a, hn::Abs(x));
    largest_b = i == 0 ? hn::Abs(y) : larger(largest_b, hn::Abs(y));
  }
  auto const sums = fold_two<false>(fold_two<false>(dd, bb), fold_two<false>(aa, aa));
  auto const pairs = fold_two<true>(largest_a, largest_b);
  auto const largest = larger(pairs, hn::Shuffle1032(pairs));
  hn::CappedTag<float, 4> const four;
  auto four_sums = hn::Zero(four);
  auto four_largest = four_sums;
  if constexpr (lanes_of<Tag> == 8) {
    four_sums = hn::Add(hn::LowerHalf(sums), hn::UpperHalf(four, sums));
    four_largest = larger(hn::LowerHalf(largest), hn::UpperHalf(four, largest));
  } else {
    four_sums = sums;
    four_largest = largest;
  }
  auto* const figures = reinterpret_cast<float*>(&out);
  hn::StoreU(four_sums, four, figures);
  hn::StoreU(hn::LowerHalf(four_largest), hn::CappedTag<float, 2>{}, figures + 3);
  return sums;
}

template <dtype A, dtype B, typename Tag>
HWY_INLINE float strays_of_piece(Tag tag, u8 const* a, u8 const* b, u32 first, stray_limits limits) {
  std::size_t count = 0;
  HWY_UNROLL(8)
  for (u32 i = 0; i < piece_values; i += lanes_of<Tag>) {
    auto const x = load_f32<A>(tag, a, first + i);
    auto const y = load_f32<B>(tag, b, first + i);
    count += hn::CountTrue(tag, hn::And(hn::Gt(hn::Abs(hn::Sub(y, x)), hn::Set(tag, limits.distance)),
                                        hn::Le(larger(hn::Abs(x), hn::Abs(y)), hn::Set(tag, limits.size))));
  }
  return static_cast<float>(static_cast<i32>(count));
}

template <dtype A, dtype B>
HWY_NOINLINE bool typed_row_pieces(segment const& work, elements a, elements b, piece_sums* out) {
  auto total = hn::Zero(piece_tag{});
  tolerance const allowed = work.allowed;
  u64 const length = work.row_length;
  u64 column = work.first_element % length;
  for (u32 first = 0; first < work.count;) {
    u64 const whole =
        column % piece_values != 0 ? 0 : std::min<u64>(length - column, work.count - first) / piece_values;
    for (u64 i = 0; i < whole; ++i)
      total = hn::Add(
          total, whole_piece<A, B>(piece_tag{}, a.data, b.data, first + static_cast<u32>(i) * piece_values, out[i]));
    // In a loop of its own, so that no piece waits for the reduction of its largest value.
    for (u64 i = 0; i < whole; ++i, first += piece_values, ++out) {
      out->strays = allowed.relative == 0
                        ? 0
                        : strays_of_piece<A, B>(piece_tag{}, a.data, b.data, first, limits_of_piece(*out, allowed));
    }
    column = (column + whole * piece_values) % length;
    if (whole != 0) continue;
    u32 const size = next_piece(column, length, work.count - first);
    *out++ = sums_of_piece(a, b, first, size, work.allowed);
    first += size;
  }
  return is_finite(sum_of(piece_tag{}, total));
}

inline bool row_pieces(segment const& work, elements a, elements b, piece_sums* out) {
  return with_float_type(a.type, [&]<dtype A>() {
    return with_float_type(b.type, [&]<dtype B>() { return typed_row_pieces<A, B>(work, a, b, out); });
  });
}
#endif

}  // namespace gpudiff::kernels::HWY_NAMESPACE
