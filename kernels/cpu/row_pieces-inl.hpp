// Part of vector_kernels.cpp.
namespace gpudiff::kernels::HWY_NAMESPACE {

#if HWY_TARGET == HWY_SCALAR
constexpr auto row_pieces = scalar_row_pieces;  // A vector of one lane cannot be shuffled.
#else
using piece_tag = hn::CappedTag<float, 8>;

/// Within each four lanes: [x0 + x2, y0 + y2, x1 + x3, y1 + y3], or their maxima.
template <bool Largest, typename Vector>
HWY_INLINE Vector fold_two(Vector x, Vector y) {
  hn::DFromV<Vector> const tag;
  Vector const low = hn::InterleaveLower(tag, x, y);
  Vector const high = hn::InterleaveUpper(tag, x, y);
  return Largest ? hn::Max(low, high) : hn::Add(low, high);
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
    largest_a = i == 0 ? hn::Abs(x) : hn::Max(largest_a, hn::Abs(x));
    largest_b = i == 0 ? hn::Abs(y) : hn::Max(largest_b, hn::Abs(y));
  }
  auto const sums = fold_two<false>(fold_two<false>(dd, bb), fold_two<false>(aa, aa));
  auto const pairs = fold_two<true>(largest_a, largest_b);
  auto const largest = hn::Max(pairs, hn::Shuffle1032(pairs));
  std::array<float, 8> lanes{};
  hn::CappedTag<float, 4> const four;
  if constexpr (lanes_of<Tag> == 8) {
    hn::StoreU(hn::Add(hn::LowerHalf(sums), hn::UpperHalf(four, sums)), four, lanes.data());
    hn::StoreU(hn::Max(hn::LowerHalf(largest), hn::UpperHalf(four, largest)), four, &lanes[4]);
  } else {
    hn::StoreU(sums, tag, lanes.data());
    hn::StoreU(largest, tag, &lanes[4]);
  }
  std::memcpy(static_cast<void*>(&out), lanes.data(), 4 * sizeof(float));
  std::memcpy(reinterpret_cast<u8*>(&out) + 3 * sizeof(float), &lanes[4], 2 * sizeof(float));
  return sums;
}

template <dtype A, dtype B>
HWY_NOINLINE bool typed_row_pieces(segment const& work, elements a, elements b, piece_sums* out) {
  auto total = hn::Zero(piece_tag{});
  for_each_piece(work, [&](u32 first, u32 size) HWY_ATTR {
    if (size == piece_values) {
      total = hn::Add(total, whole_piece<A, B>(piece_tag{}, a.data, b.data, first, *out++));
    } else {
      *out++ = sums_of_piece(a, b, first, size);
    }
  });
  return is_finite(sum_of(piece_tag{}, total));
}

inline bool row_pieces(segment const& work, elements a, elements b, piece_sums* out) {
  return with_float_type(a.type, [&]<dtype A>() {
    return with_float_type(b.type, [&]<dtype B>() { return typed_row_pieces<A, B>(work, a, b, out); });
  });
}
#endif

}  // namespace gpudiff::kernels::HWY_NAMESPACE
