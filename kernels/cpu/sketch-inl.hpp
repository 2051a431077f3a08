// Part of vector_kernels.cpp.
namespace gpudiff::kernels::HWY_NAMESPACE {

/// Adds values of one row to as many buckets, and returns how many: a whole number of vectors.
template <dtype Type>
HWY_NOINLINE u32 add_to_buckets(u8 const* data, u32 first, u32 size, u32 row_key, u64 column, double* buckets) {
  f32_tag const tag;
  hn::RebindToUnsigned<f32_tag> const words;
  auto const exponent = hn::Set(words, 0x7F800000);
  u32 const whole = size - size % lanes_of<f32_tag>;
  auto indexes = hn::Add(hn::Iota(words, 0), hn::Set(words, static_cast<u32>(column) + sketch_seed));
  HWY_ALIGN float terms[lanes_of<f32_tag>];
  for (u32 i = 0; i < whole; i += lanes_of<f32_tag>, indexes = hn::Add(indexes, hn::Set(words, lanes_of<f32_tag>))) {
    auto const key = hn::Or(scrambled_lanes(indexes), hn::Set(words, 1));
    auto const sign = hn::And(hn::Mul(key, hn::Set(words, row_key)), hn::Set(words, 0x80000000));
    auto const bits = hn::BitCast(words, load_f32<Type>(tag, data, first + i));
    hn::Store(hn::BitCast(tag, hn::IfThenZeroElse(hn::Eq(hn::And(bits, exponent), exponent), hn::Xor(bits, sign))), tag,
              terms);
    for (u32 k = 0; k < lanes_of<f32_tag>; k += lanes_of<f64_tag>) {
      auto const term = load_f64<dtype::f32>(reinterpret_cast<u8 const*>(terms), k);
      hn::StoreU(hn::Add(hn::LoadU(f64_tag{}, buckets + i + k), term), f64_tag{}, buckets + i + k);
    }
  }
  return whole;
}

inline void sketch(segment const& work, elements a, double* buckets) {
  std::fill_n(buckets, sketch_buckets, 0.0);
  u64 row = work.first_element / work.row_length;
  u64 column = work.first_element % work.row_length;
  for (u32 first = 0; first < work.count;) {
    u32 const bucket = sketch_bucket(row, column);
    u32 const row_key = sketch_key(row);
    auto const size =
        static_cast<u32>(std::min<u64>({work.count - first, work.row_length - column, sketch_buckets - bucket}));
    u32 done = 0;
    with_float_type(a.type, [&]<dtype Type>() {
      done = add_to_buckets<Type>(a.data, first, size, row_key, column, buckets + bucket);
      return true;
    });
    for (; done < size; ++done) buckets[bucket + done] += sketch_term(a.real(first + done), row_key, column + done);
    first += size;
    column += size;
    if (column != work.row_length) continue;
    column = 0;
    ++row;
  }
}

}  // namespace gpudiff::kernels::HWY_NAMESPACE
