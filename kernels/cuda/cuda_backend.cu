#include "kernels/cuda/cuda_backend.hpp"

#include <algorithm>
#include <array>
#include <mutex>
#include <stdexcept>

#include "kernels/common/sigmoid_sum.hpp"
#include "kernels/cuda/caller_memory.cuh"
#include "kernels/cuda/product.cuh"
#include "kernels/cuda/staging_slot.cuh"

// The current device is a property of the thread, and lanes move between threads. So every call selects it, and every
// destructor too: on a thread that has not, freeing anything would start a context on GPU 0.
namespace gpudiff::kernels {
namespace {

static_assert(2 * cuda_lanes * sizeof(slot_memory) < 128 << 20);

/// Each points to two slots' memory.
struct lane_memory {
  slot_memory* pinned;
  slot_device_memory* on_device;
};

/// What a card's lanes share. Pinning and allocating stall the driver, so all that they need is taken at once.
class card_resources {
 public:
  card_resources(int ordinal, unsigned lanes) : ordinal_{ordinal} {
    use_device(ordinal);
    std::size_t const slots = std::size_t{2} * lanes;
    std::size_t const slot_bytes = slots * sizeof(slot_device_memory);
    device_slab_.reserve(slot_bytes + table_bins * sizeof(i32));
    auto* const on_device = reinterpret_cast<slot_device_memory*>(device_slab_.address());
    for (std::size_t i = 0; i < slots; i += 2) lanes_.push_back({&slab_.first(slots)[i], on_device + i});
    for (lane_memory& memory : lanes_) unused_.insert(unused_.begin(), &memory);
    std::span const terms{reinterpret_cast<i32*>(lanes_[0].pinned->input.data()), table_bins};
    std::copy_n(sigmoid_table(), table_bins, terms.begin());
    sigmoid_terms_ = {reinterpret_cast<i32*>(device_slab_.address() + slot_bytes), table_bins};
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
  pinned_buffer<slot_memory> slab_;
  device_buffer<u8> device_slab_;
  std::vector<lane_memory> lanes_;
  device_buffer<i32> sigmoid_terms_;
  std::mutex mutex_;
  std::vector<lane_memory*> unused_;
};

class cuda_lane final : public lane {
 public:
  explicit cuda_lane(std::shared_ptr<card_resources> card)
      : card_{std::move(card)},
        memory_{card_->lend_memory()},
        slots_{staging_slot{memory_->pinned[0], memory_->on_device[0]},
               staging_slot{memory_->pinned[1], memory_->on_device[1]}} {}
  cuda_lane(cuda_lane const&) = delete;
  cuda_lane& operator=(cuda_lane const&) = delete;
  ~cuda_lane() override { cudaSetDevice(card_->ordinal()); }

  [[nodiscard]] std::size_t slots() const override { return slots_.size(); }
  [[nodiscard]] batch_limits limits() const override { return gpu_limits; }
  [[nodiscard]] int card() const override { return card_->ordinal(); }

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
  cuda_backend(int ordinal, unsigned lanes)
      : card_{std::make_shared<card_resources>(ordinal, lanes)}, lanes_{lanes}, access_{open_card_access(ordinal)} {
    cudaDeviceProp properties{};
    check_cuda(cudaGetDeviceProperties(&properties, ordinal), "describing the device");
    description_ = std::string{properties.name} + " (sm_" + std::to_string(10 * properties.major + properties.minor) +
                   ", " + std::to_string(properties.totalGlobalMem >> 20) + " MiB)";
    configure_kernels();
  }

  [[nodiscard]] std::string name() const override { return "cuda:" + std::to_string(card_->ordinal()); }
  [[nodiscard]] std::string description() const override { return description_; }
  [[nodiscard]] unsigned max_lanes() const override { return lanes_; }
  [[nodiscard]] card_access* caller_memory() const override { return access_.get(); }

  [[nodiscard]] std::unique_ptr<lane> open_lane() const override {
    use_device(card_->ordinal());
    return std::make_unique<cuda_lane>(card_);
  }

  [[nodiscard]] std::unique_ptr<matrix_unit> open_matrix_unit() const override {
    return open_cuda_matrix_unit(card_->ordinal());
  }

 private:
  std::shared_ptr<card_resources> card_;
  unsigned lanes_;
  std::unique_ptr<card_access> access_;
  std::string description_;
};

}  // namespace

std::unique_ptr<backend> open_cuda_backend(int ordinal, unsigned lanes) {
  return std::make_unique<cuda_backend>(ordinal, lanes);
}

}  // namespace gpudiff::kernels
