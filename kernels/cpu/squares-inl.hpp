// Part of vector_kernels.cpp.
namespace gpudiff::kernels::HWY_NAMESPACE {

/// Four sums, so that consecutive additions do not wait for each other.
struct square_lanes {
  hn::Vec<f64_tag> first = hn::Zero(f64_tag{}), second = first, third = first, fourth = first;

  HWY_INLINE void add(u32 which, hn::Vec<f64_tag> x) {
    hn::Vec<f64_tag>& sum = which == 0 ? first : which == 1 ? second : which == 2 ? third : fourth;
    sum = hn::MulAdd(x, x, sum);
  }

  [[nodiscard]] HWY_INLINE double total() const {
    return sum_of(f64_tag{}, hn::Add(hn::Add(first, second), hn::Add(third, fourth)));
  }
};

/// Of a whole number of strides. It is finite unless a value is not: F32 values cannot overflow it.
template <dtype Type>
HWY_NOINLINE double sum_of_squares(u8 const* data, u32 count) {
  square_lanes sums{};
  for (u32 i = 0; i < count; i += stride) {
    f64_pair const x = load_f64_pair<Type>(data, i);
    f64_pair const y = load_f64_pair<Type>(data, i + stride / 2);
    sums.add(0, x.first);
    sums.add(1, x.second);
    sums.add(2, y.first);
    sums.add(3, y.second);
  }
  return sums.total();
}

}  // namespace gpudiff::kernels::HWY_NAMESPACE
