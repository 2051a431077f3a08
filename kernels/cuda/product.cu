#include "kernels/cuda/product.cuh"

#include <algorithm>
#include <cmath>

#include "kernels/common/portable.hpp"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/resources.cuh"

namespace gpudiff::kernels {
namespace {

/// A block of 16 by 16 threads makes a square of the output, and each thread 4 by 4 of its elements.
constexpr u32 threads_across = 16;
constexpr u32 own_side = 4;
constexpr u32 square_side = threads_across * own_side;
constexpr u32 product_threads = threads_across * threads_across;
constexpr u32 staged_steps = 16;

struct device_product {
  device_pointer<float> left, right, out;
  u64 rows, steps, columns;
  bool adds;
};

/// The inner index is never split among threads, since that would change the order of the sum.
__global__ void __launch_bounds__(product_threads) multiply_squares(device_product const job) {
  __shared__ float left[staged_steps][square_side + 1];
  __shared__ float right[staged_steps][square_side];
  u64 const across = (job.columns + square_side - 1) / square_side;
  u64 const first_row = blockIdx.x / across * square_side;
  u64 const first_column = blockIdx.x % across * square_side;
  auto const row_of = [](u32 own) { return own / own_side * threads_across + threadIdx.x / threads_across; };
  auto const column_of = [](u32 own) { return own % own_side * threads_across + threadIdx.x % threads_across; };
  auto const exists = [&](u32 own) {
    return first_row + row_of(own) < job.rows && first_column + column_of(own) < job.columns;
  };
  auto const place_of = [&](u32 own) {
    return (first_row + row_of(own)) * job.columns + first_column + column_of(own);
  };

  float sums[own_side * own_side];
  GPUDIFF_UNROLL
  for (u32 own = 0; own < own_side * own_side; ++own) sums[own] = job.adds && exists(own) ? job.out[place_of(own)] : 0;
  for (u64 first = 0; first < job.steps; first += staged_steps) {
    u32 const steps = job.steps - first < staged_steps ? static_cast<u32>(job.steps - first) : staged_steps;
    __syncthreads();  // The previous steps are done with.
    for (u32 i = threadIdx.x; i < staged_steps * square_side; i += product_threads) {
      u64 const row = first_row + i / staged_steps;
      u64 const column = first_column + i % square_side;
      bool const has_left = row < job.rows && i % staged_steps < steps;
      bool const has_right = column < job.columns && i / square_side < steps;
      left[i % staged_steps][i / staged_steps] = has_left ? job.left[row * job.steps + first + i % staged_steps] : 0;
      right[i / square_side][i % square_side] =
          has_right ? job.right[(first + i / square_side) * job.columns + column] : 0;
    }
    __syncthreads();  // Both are staged.
    for (u32 k = 0; k < steps; ++k) {
      GPUDIFF_UNROLL
      for (u32 own = 0; own < own_side * own_side; ++own)
        sums[own] = fmaf(left[k][row_of(own)], right[k][column_of(own)], sums[own]);
    }
  }
  GPUDIFF_UNROLL
  for (u32 own = 0; own < own_side * own_side; ++own) {
    if (exists(own)) job.out[place_of(own)] = sums[own];
  }
}

class cuda_matrix_unit final : public matrix_unit {
 public:
  explicit cuda_matrix_unit(int ordinal) : ordinal_{ordinal} {}
  cuda_matrix_unit(cuda_matrix_unit const&) = delete;
  cuda_matrix_unit& operator=(cuda_matrix_unit const&) = delete;
  ~cuda_matrix_unit() override { cudaSetDevice(ordinal_); }

  void keep(std::span<float const> values) override {
    use_device(ordinal_);
    kept_values_ = values;
    upload(values, kept_);
  }

  void multiply(matrix_view left, matrix_view right, float* out, bool adds) override {
    std::span<float> const result{out, left.rows * right.columns};
    if (result.empty()) return;
    use_device(ordinal_);
    out_.reserve(result.size());
    if (adds) upload(result, out_);
    device_product const job{
        on_device(left, left_), on_device(right, right_), out_.get(), left.rows, right.rows, right.columns, adds};
    auto const squares = [](std::size_t size) { return static_cast<u32>((size + square_side - 1) / square_side); };
    launch_async(multiply_squares, squares(left.rows) * squares(right.columns), product_threads, 0, queue_.get(), job);
    for (std::size_t first = 0; first < result.size(); first += piece) {
      std::span<float> const pinned = staging_.at_least(piece).first(std::min(piece, result.size() - first));
      out_.download_async(pinned, queue_.get(), first);
      wait();
      std::copy(pinned.begin(), pinned.end(), &result[first]);
    }
  }

 private:
  static constexpr std::size_t piece = 1 << 19;

  device_pointer<float> on_device(matrix_view operand, device_buffer<float>& room) {
    if (operand.data == kept_values_.data() && operand.size() == kept_values_.size()) return kept_.get();
    upload({operand.data, operand.size()}, room);
    return room.get();
  }

  /// Other threads' units keep the bus busy meanwhile.
  void upload(std::span<float const> values, device_buffer<float>& to) {
    to.reserve(values.size());
    for (std::size_t first = 0; first < values.size(); first += piece) {
      std::span<float> const pinned = staging_.at_least(piece).first(std::min(piece, values.size() - first));
      std::copy_n(&values[first], pinned.size(), pinned.begin());
      to.upload_async(pinned, queue_.get(), first);
      wait();
    }
  }

  void wait() {
    finished_.record(queue_.get());
    finished_.wait();
  }

  int ordinal_;
  std::span<float const> kept_values_;
  pinned_buffer<float> staging_;
  device_buffer<float> kept_, left_, right_, out_;
  event finished_;
  stream queue_;  // Last, so that it drains before any buffer is freed.
};

}  // namespace

std::unique_ptr<matrix_unit> open_cuda_matrix_unit(int ordinal) {
  use_device(ordinal);
  return std::make_unique<cuda_matrix_unit>(ordinal);
}

}  // namespace gpudiff::kernels
