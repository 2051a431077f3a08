#include "kernels/cuda/cuda_backend.hpp"

#include <algorithm>
#include <array>

#include "kernels/common/sigmoid_sum.hpp"
#include "kernels/cuda/compact_bins.cuh"
#include "kernels/cuda/tile_kernels.cuh"

namespace gpudiff::kernels {
namespace {

/// Large enough that a copy runs at the bus's rate and a launch has a block for most of a card's multiprocessors.
/// The odd kilobytes are for padding.
constexpr batch_limits gpu_limits{
    .input_bytes = (16 << 20) + (4 << 10), .output_bytes = 16 << 20, .segments = 8192, .histogram_tables = 32};

void use_device(int ordinal) { check_cuda(cudaSetDevice(ordinal), "selecting the device"); }

/// One half of a double buffer. Its stream orders upload, kernels and download; its event guards every reuse.
class staging_slot {
 public:
  batch& acquire(std::size_t input_bytes, std::size_t output_bytes) {
    clear(batch_);
    batch_.input = std::as_writable_bytes(host_input_.at_least(std::max(input_bytes, gpu_limits.input_bytes)));
    batch_.output = std::as_writable_bytes(host_output_.at_least(std::max(output_bytes, gpu_limits.output_bytes)));
    return batch_;
  }

  void submit_async(device_pointer<i32> sigmoid_terms) {
    std::size_t const count = batch_.segments.size();
    reserve(std::max(count, gpu_limits.segments));
    std::array<u32, kernel_count + 1> const starts = arrange_tasks();
    if (tables_ != 0) {
      bins_.reserve(std::max<std::size_t>(tables_, gpu_limits.histogram_tables) * table_bins);
      bins_.zero_async(std::size_t{tables_} * table_bins, queue_.get());
    }
    input_.upload_async(host_input_.first(batch_.input_used), queue_.get());
    tasks_.upload_async(host_tasks_.first(count), queue_.get());
    for (u32 kind = 0; kind < kernel_count; ++kind) {
      if (starts[kind] == starts[kind + 1]) continue;
      device_batch const view{tasks_.get(),    starts[kind], input_.get(), output_.get(),
                              partials_.get(), bins_.get(),  sigmoid_terms};
      launch_tasks_async(static_cast<kernel>(kind), view, starts[kind + 1] - starts[kind], queue_.get());
    }
    partials_.download_async(host_partials_.first(count), queue_.get());
    output_.download_async(host_output_.first(batch_.output_used), queue_.get());
    finished_.record(queue_.get());
  }

  batch const& receive() {
    finished_.wait();
    std::span<partial const> const results = host_partials_.first(batch_.segments.size());
    batch_.partials.assign(results.begin(), results.end());
    if (tables_ != 0) collect_bins();
    return batch_;
  }

 private:
  /// The part of a histogram's run that lies in this batch.
  struct histogram_run {
    u32 last_segment;
    u32 first_table;
    u32 end_table;
  };

  void reserve(std::size_t segments) {
    input_.reserve(batch_.input.size());
    tasks_.reserve(segments);
    host_tasks_.at_least(segments);
    host_partials_.at_least(segments);
    // Both are downloaded with gaps that no kernel writes.
    if (output_.reserve(batch_.output.size())) output_.zero_async(output_.capacity(), queue_.get());
    if (partials_.reserve(segments)) partials_.zero_async(segments, queue_.get());
  }

  /// Groups the segments by kernel and gives each histogram run its tables. Returns where each group starts.
  std::array<u32, kernel_count + 1> arrange_tasks() {
    std::array<u32, kernel_count + 1> starts{};
    for (segment const& work : batch_.segments) ++starts[static_cast<u32>(work.kind) + 1];
    for (u32 kind = 0; kind < kernel_count; ++kind) starts[kind + 1] += starts[kind];
    std::array<u32, kernel_count + 1> next = starts;
    std::span<task> const tasks = host_tasks_.first(batch_.segments.size());
    runs_.clear();
    tables_ = 0;
    bool run_is_open = false;
    for (u32 index = 0; index < tasks.size(); ++index) {
      segment const& work = batch_.segments[index];
      if (work.kind == kernel::histogram) {
        if (!run_is_open) runs_.push_back({index, tables_, tables_ + work.digits.tables()});
        runs_.back().last_segment = index;
        tables_ = runs_.back().end_table;
        run_is_open = !work.ends_run;
      }
      tasks[next[static_cast<u32>(work.kind)]++] = {work, index, runs_.empty() ? 0 : runs_.back().first_table};
    }
    return starts;
  }

  void collect_bins() {
    used_bins_.reserve(bins_.capacity());
    std::size_t const used = compact_bins(bins_.get(), tables_ * table_bins, used_bins_.get(), scratch_, queue_.get());
    host_used_bins_.at_least(used <= table_bins ? table_bins : used_bins_.capacity());
    std::span<used_bin> const found = host_used_bins_.first(used);
    used_bins_.download_async(found, queue_.get());
    finished_.record(queue_.get());
    finished_.wait();

    for (std::size_t index = 0; index < batch_.segments.size(); ++index) {
      if (batch_.segments[index].kind == kernel::histogram) batch_.partials[index].bins = {0, 0};
    }
    u32 position = 0;
    for (histogram_run const& run : runs_) {
      u32 const begin = position;
      for (; position < used && found[position].bin < run.end_table * table_bins; ++position) {
        batch_.bins.push_back({found[position].bin - run.first_table * table_bins, found[position].count});
      }
      batch_.partials[run.last_segment].bins = {begin, position};
    }
  }

  batch batch_;
  std::vector<histogram_run> runs_;
  u32 tables_ = 0;
  pinned_buffer<u8> host_input_;
  pinned_buffer<u8> host_output_;
  pinned_buffer<task> host_tasks_;
  pinned_buffer<partial> host_partials_;
  pinned_buffer<used_bin> host_used_bins_;
  device_buffer<u8> input_;
  device_buffer<u8> output_;
  device_buffer<task> tasks_;
  device_buffer<partial> partials_;
  device_buffer<u32> bins_;
  device_buffer<used_bin> used_bins_;
  device_buffer<char> scratch_;
  event finished_;
  stream queue_;  // Last, so that it drains before any buffer is freed.
};

/// The current device is a property of the thread, and lanes move between threads: every call selects it.
class cuda_lane final : public lane {
 public:
  cuda_lane(int ordinal, std::shared_ptr<device_buffer<i32>> sigmoid_terms)
      : ordinal_{ordinal}, sigmoid_terms_{std::move(sigmoid_terms)} {}

  [[nodiscard]] std::size_t slots() const override { return slots_.size(); }
  [[nodiscard]] batch_limits limits() const override { return gpu_limits; }

  batch& acquire(std::size_t slot, std::size_t input_bytes, std::size_t output_bytes) override {
    use_device(ordinal_);
    return slots_.at(slot).acquire(input_bytes, output_bytes);
  }

  void submit(std::size_t slot) override {
    use_device(ordinal_);
    slots_.at(slot).submit_async(sigmoid_terms_->get());
  }

  batch const& receive(std::size_t slot) override {
    use_device(ordinal_);
    return slots_.at(slot).receive();
  }

 private:
  int ordinal_;
  std::shared_ptr<device_buffer<i32>> sigmoid_terms_;
  std::array<staging_slot, 2> slots_;
};

class cuda_backend final : public backend {
 public:
  explicit cuda_backend(int ordinal) : ordinal_{ordinal}, sigmoid_terms_{std::make_shared<device_buffer<i32>>()} {
    use_device(ordinal);
    cudaDeviceProp properties{};
    check_cuda(cudaGetDeviceProperties(&properties, ordinal), "describing the device");
    description_ = std::string{properties.name} + " (sm_" + std::to_string(10 * properties.major + properties.minor) +
                   ", " + std::to_string(properties.totalGlobalMem >> 20) + " MiB)";
    configure_kernels();
    upload_sigmoid_terms();
  }

  [[nodiscard]] std::string name() const override { return "cuda:" + std::to_string(ordinal_); }
  [[nodiscard]] std::string description() const override { return description_; }
  /// Each lane pins 64 MiB, and eight threads that copy from the page cache are about what PCIe carries.
  [[nodiscard]] unsigned max_lanes() const override { return 8; }

  [[nodiscard]] std::unique_ptr<lane> open_lane() const override {
    use_device(ordinal_);
    return std::make_unique<cuda_lane>(ordinal_, sigmoid_terms_);
  }

 private:
  void upload_sigmoid_terms() {
    pinned_buffer<i32> terms;
    std::copy_n(sigmoid_table(), table_bins, terms.first(table_bins).begin());
    sigmoid_terms_->reserve(table_bins);
    event uploaded;
    stream const queue;
    sigmoid_terms_->upload_async(terms.first(table_bins), queue.get());
    uploaded.record(queue.get());
    uploaded.wait();
  }

  int ordinal_;
  std::shared_ptr<device_buffer<i32>> sigmoid_terms_;
  std::string description_;
};

}  // namespace

cuda_availability find_cuda_devices() {
  int devices = 0;  // Left unwritten when there is no driver.
  cudaError_t const status = cudaGetDeviceCount(&devices);
  if (status == cudaSuccess && devices > 0) return {devices, {}};
  cudaGetLastError();
  if (status == cudaSuccess || status == cudaErrorNoDevice) return {0, "no GPU is visible; see CUDA_VISIBLE_DEVICES"};
  int driver = 0;
  cudaDriverGetVersion(&driver);
  if (driver == 0) return {0, "no NVIDIA driver is installed", true};
  if (status != cudaErrorInsufficientDriver)
    return {0, std::string{"CUDA did not start: "} + cudaGetErrorString(status), true};
  return {0,
          "the NVIDIA driver is too old: it supports CUDA " + std::to_string(driver / 1000) +
              ", and this gpudiff was built for CUDA " + std::to_string(CUDART_VERSION / 1000),
          true};
}

std::unique_ptr<backend> open_cuda_backend(int ordinal) { return std::make_unique<cuda_backend>(ordinal); }

}  // namespace gpudiff::kernels
