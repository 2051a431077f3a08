#include "kernels/cuda/cuda_backend.hpp"

#include <algorithm>
#include <array>
#include <mutex>
#include <stdexcept>

#include "kernels/common/sigmoid_sum.hpp"
#include "kernels/cuda/product.cuh"
#include "kernels/cuda/staging_slot.cuh"

// The current device is a property of the thread, and lanes move between threads. So every call selects it, and every
// destructor too: on a thread that has not, freeing anything would start a context on GPU 0.
namespace gpudiff::kernels {
namespace {

using lane_memory = std::array<slot_memory, 2>;
static_assert(cuda_lanes * sizeof(lane_memory) < 128 << 20);

/// What a card's lanes share. Pinning stalls the driver, so all that they need is pinned at once.
class card_resources {
 public:
  explicit card_resources(int ordinal) : ordinal_{ordinal} {
    use_device(ordinal);
    for (lane_memory& memory : slab_.first(cuda_lanes)) unused_.insert(unused_.begin(), &memory);
    std::span const terms{reinterpret_cast<i32*>(unused_.back()->at(0).input.data()), table_bins};
    std::copy_n(sigmoid_table(), table_bins, terms.begin());
    sigmoid_terms_.reserve(table_bins);
    event uploaded;
    stream const queue;
    sigmoid_terms_.upload_async(terms, queue.get());
    uploaded.record(queue.get());
    uploaded.wait();
  }
  card_resources(card_resources const&) = delete;
  card_resources& operator=(card_resources const&) = delete;
  ~card_resources() { cudaSetDevice(ordinal_); }

  [[nodiscard]] int ordinal() const { return ordinal_; }
  [[nodiscard]] device_pointer<i32> sigmoid_terms() const { return sigmoid_terms_.get(); }

  struct give_back {
    card_resources* owner;
    void operator()(lane_memory* memory) const {
      std::lock_guard const lock{owner->mutex_};
      owner->unused_.push_back(memory);
    }
  };
  using loan = std::unique_ptr<lane_memory, give_back>;

  loan lend_memory() {
    std::lock_guard const lock{mutex_};
    if (unused_.empty()) throw std::logic_error{"more lanes were opened than a card has"};
    loan lent{unused_.back(), {this}};
    unused_.pop_back();
    return lent;
  }

 private:
  int ordinal_;
  pinned_buffer<lane_memory> slab_;
  device_buffer<i32> sigmoid_terms_;
  std::mutex mutex_;
  std::vector<lane_memory*> unused_;
};

class cuda_lane final : public lane {
 public:
  explicit cuda_lane(std::shared_ptr<card_resources> card)
      : card_{std::move(card)},
        memory_{card_->lend_memory()},
        slots_{staging_slot{memory_->at(0)}, staging_slot{memory_->at(1)}} {}
  cuda_lane(cuda_lane const&) = delete;
  cuda_lane& operator=(cuda_lane const&) = delete;
  ~cuda_lane() override { cudaSetDevice(card_->ordinal()); }

  [[nodiscard]] std::size_t slots() const override { return slots_.size(); }
  [[nodiscard]] batch_limits limits() const override { return gpu_limits; }

  batch& acquire(std::size_t slot, std::size_t input_bytes, std::size_t output_bytes) override {
    use_device(card_->ordinal());
    return slots_.at(slot).acquire(input_bytes, output_bytes);
  }

  void submit(std::size_t slot) override {
    use_device(card_->ordinal());
    slots_.at(slot).submit_async(card_->sigmoid_terms());
  }

  batch const& receive(std::size_t slot) override {
    use_device(card_->ordinal());
    return slots_.at(slot).receive();
  }

 private:
  std::shared_ptr<card_resources> card_;
  card_resources::loan memory_;
  std::array<staging_slot, 2> slots_;
};

class cuda_backend final : public backend {
 public:
  explicit cuda_backend(int ordinal) : card_{std::make_shared<card_resources>(ordinal)} {
    cudaDeviceProp properties{};
    check_cuda(cudaGetDeviceProperties(&properties, ordinal), "describing the device");
    description_ = std::string{properties.name} + " (sm_" + std::to_string(10 * properties.major + properties.minor) +
                   ", " + std::to_string(properties.totalGlobalMem >> 20) + " MiB)";
    configure_kernels();
  }

  [[nodiscard]] std::string name() const override { return "cuda:" + std::to_string(card_->ordinal()); }
  [[nodiscard]] std::string description() const override { return description_; }
  [[nodiscard]] unsigned max_lanes() const override { return cuda_lanes; }

  [[nodiscard]] std::unique_ptr<lane> open_lane() const override {
    use_device(card_->ordinal());
    return std::make_unique<cuda_lane>(card_);
  }

  [[nodiscard]] std::unique_ptr<matrix_unit> open_matrix_unit() const override {
    return open_cuda_matrix_unit(card_->ordinal());
  }

 private:
  std::shared_ptr<card_resources> card_;
  std::string description_;
};

}  // namespace

std::unique_ptr<backend> open_cuda_backend(int ordinal) { return std::make_unique<cuda_backend>(ordinal); }

}  // namespace gpudiff::kernels
