// Part of vector_kernels.cpp.
namespace gpudiff::kernels::HWY_NAMESPACE {

/// The keys of up to `sketch_buckets` columns. Those past the table are worked out in `room`.
inline u32 const* column_keys(u64 column, u32 size, u32* room) {
  if (column + size <= tabled_sketch_keys) return sketch_key_table() + column;
  hn::RebindToUnsigned<f32_tag> const words;
  auto indexes = hn::Add(hn::Iota(words, 0), hn::Set(words, static_cast<u32>(column) + sketch_seed));
  for (u32 i = 0; i < size; i += lanes_of<f32_tag>, indexes = hn::Add(indexes, hn::Set(words, lanes_of<f32_tag>)))
    hn::Store(hn::Or(scrambled_lanes(indexes), hn::Set(words, 1)), words, room + i);
  return room;
}

/// Puts a vector's worth of values in `values` as F32, and in `terms` with their signs. They widen quicker from there.
template <dtype Type, typename Tag>
HWY_INLINE void stage_terms(Tag floats, u8 const* data, u32 index, u32 row_key, u32 const* keys, float* values,
                            float* terms) {
  hn::RebindToUnsigned<Tag> const words;
  auto const x = load_f32<Type>(floats, data, index);
  auto const sign = hn::And(hn::Mul(hn::LoadU(words, keys), hn::Set(words, row_key)), hn::Set(words, 0x80000000));
  hn::Store(x, floats, values);
  hn::Store(hn::Xor(x, hn::BitCast(floats, sign)), floats, terms);
}

struct sketch_lanes {
  hn::Vec<f64_tag> sum = hn::Zero(f64_tag{}), squares = sum;

  HWY_INLINE void add(float const* values, float const* terms, double* buckets) {
    auto const term = load_f64<dtype::f32>(reinterpret_cast<u8 const*>(terms), 0);
    hn::StoreU(hn::Add(hn::LoadU(f64_tag{}, buckets), term), f64_tag{}, buckets);
    sum = hn::Add(sum, load_f64<dtype::f32>(reinterpret_cast<u8 const*>(values), 0));
    squares = hn::MulAdd(term, term, squares);
  }
};

template <dtype Type>
HWY_NOINLINE sketch_partial sketch_of(segment const& work, elements a, double* buckets) {
  constexpr std::size_t step = lanes_of<f64_tag>;
  HWY_ALIGN float values[sketch_buckets];
  HWY_ALIGN float terms[sketch_buckets];
  HWY_ALIGN u32 room[sketch_buckets];
  // Two, so that consecutive additions do not wait for each other.
  sketch_lanes even{};
  sketch_lanes odd{};
  sketch_partial rest{};
  u8 const* const data = a.data;
  u64 row = work.first_element / work.row_length;
  u64 column = work.first_element % work.row_length;
  for (u32 first = 0; first < work.count;) {
    u32 const bucket = sketch_bucket(row, column);
    auto const size =
        static_cast<u32>(std::min<u64>({work.count - first, work.row_length - column, sketch_buckets - bucket}));
    u32 const row_key = sketch_key(row);
    u32 const* const keys = column_keys(column, size, room);
    double* const sums = buckets + bucket;
    std::size_t i = 0;
    for (; i + lanes_of<f32_tag> <= size; i += lanes_of<f32_tag>)
      stage_terms<Type>(f32_tag{}, data, static_cast<u32>(first + i), row_key, keys + i, values + i, terms + i);
    if (i + step <= size)
      stage_terms<Type>(hn::Rebind<float, f64_tag>{}, data, static_cast<u32>(first + i), row_key, keys + i, values + i,
                        terms + i);
    for (i = 0; i + 2 * step <= size; i += 2 * step) {
      even.add(values + i, terms + i, sums + i);
      odd.add(values + i + step, terms + i + step, sums + i + step);
    }
    if (i + step <= size) {
      even.add(values + i, terms + i, sums + i);
      i += step;
    }
    for (; i < size; ++i) {
      float const x = hn::GetLane(load_f32<Type>(hn::CappedTag<float, 1>{}, data, static_cast<u32>(first + i)));
      sums[i] += same_bits<float>(same_bits<u32>(x) ^ (row_key * keys[i] & 0x80000000));
      rest.sum += x;
      rest.squares += double{x} * x;
    }
    first += size;
    column += size;
    if (column != work.row_length) continue;
    column = 0;
    ++row;
  }
  return {rest.sum + sum_of(f64_tag{}, hn::Add(even.sum, odd.sum)),
          rest.squares + sum_of(f64_tag{}, hn::Add(even.squares, odd.squares)), 0};
}

/// Declines a tile with a value that is not finite.
inline bool sketch(segment const& work, elements a, double* buckets, sketch_partial& result) {
  std::fill_n(buckets, sketch_buckets, 0.0);
  return with_float_type(a.type, [&]<dtype Type>() {
    result = sketch_of<Type>(work, a, buckets);
    return is_finite(result.squares);
  });
}

}  // namespace gpudiff::kernels::HWY_NAMESPACE
