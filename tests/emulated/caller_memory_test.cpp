#include <cuda_runtime.h>
#include <unistd.h>

#include "engine/engine.hpp"
#include "engine/measures/moments.hpp"
#include "formats/memory/lent.hpp"
#include "tests/emulation/settings.hpp"
#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

/// Four F32 ones on the card, whose copy there has not been waited for.
class callers_tensor {
 public:
  callers_tensor() {
    auto* const stream = reinterpret_cast<cudaStream_t>(access_.stream_handle());  // NOLINT(performance-no-int-to-ptr)
    cudaHostAlloc(&pinned_, 16, cudaHostAllocDefault);
    std::fill_n(static_cast<float*>(pinned_), 4, 1.0F);
    cudaMallocAsync(&address, 16, stream);
    cudaMemcpyAsync(address, pinned_, 16, cudaMemcpyHostToDevice, stream);
  }
  callers_tensor(callers_tensor const&) = delete;
  callers_tensor& operator=(callers_tensor const&) = delete;
  ~callers_tensor() { cudaFreeHost(pinned_); }

  void wait() { access_.wait_for_caller(); }

  /// It has no way to the host.
  double largest_of(std::uint64_t count) {
    tensor const entry{{"t", dtype::f32, {count}},
                       lent({reinterpret_cast<std::uint64_t>(address), 0, 4, {count}, {4}}, nullptr)};
    activity watcher;
    std::array sums{moments_measure{entry}};
    engine{devices_, {}, 1, watcher}.scan(plan_of(sums));
    return sums[0].found.max;
  }

  void* address = nullptr;

 private:
  device_set devices_{1};
  kernels::card_access& access_ = *devices_.gpu(0).backend().caller_memory();
  void* pinned_ = nullptr;
};

TEST(callers_memory, is_measured_in_place_under_auto) {
  callers_tensor ones;
  ones.wait();
  EXPECT_EQ(ones.largest_of(4), 1);
}

TEST(callers_memory, shows_a_host_read_a_read_past_the_end_and_a_missing_wait) {
  if (emulation::current_settings().seed != 0) GTEST_SKIP() << "with random delays, the copy may run unasked";
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  callers_tensor ones;
  EXPECT_DEATH(ones.largest_of(4), "without waiting");
  ones.wait();
  EXPECT_DEATH(ones.largest_of(5), "outside the caller's tensor");
  // Linux refuses the address, where a load would end in a sanitizer's report.
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  EXPECT_EQ(write(ends[1], ones.address, 4), -1);
  for (int const end : ends) close(end);
}

}  // namespace
}  // namespace gpudiff
