// Part of vector_kernels.cpp.
namespace gpudiff::kernels::HWY_NAMESPACE {

/// Of a whole number of strides. It is finite unless a value is not: F32 values cannot overflow it.
template <dtype Type>
HWY_NOINLINE double sum_of_squares(u8 const* data, u32 count) {
  f64_tag const tag;
  // Four sums, so that consecutive additions do not wait for each other.
  f64_pair low{hn::Zero(tag), hn::Zero(tag)};
  f64_pair high = low;
  for (u32 i = 0; i < count; i += stride) {
    f64_pair const x = load_f64_pair<Type>(data, i);
    f64_pair const y = load_f64_pair<Type>(data, i + stride / 2);
    low = {hn::MulAdd(x.first, x.first, low.first), hn::MulAdd(x.second, x.second, low.second)};
    high = {hn::MulAdd(y.first, y.first, high.first), hn::MulAdd(y.second, y.second, high.second)};
  }
  return sum_of(tag, hn::Add(hn::Add(low.first, low.second), hn::Add(high.first, high.second)));
}

}  // namespace gpudiff::kernels::HWY_NAMESPACE
