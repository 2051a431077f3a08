#include "formats/views/mapped.hpp"

#include <algorithm>
#include <stdexcept>

namespace gpudiff {
namespace {

class mapped_source final : public source {
 public:
  mapped_source(location inner, std::uint32_t unit_bytes, std::function<void(byte_span)> change)
      : inner_{std::move(inner)}, unit_bytes_{unit_bytes}, change_{std::move(change)} {}

  [[nodiscard]] access pattern() const override { return inner_.data->pattern(); }
  [[nodiscard]] std::string origin() const override { return inner_.data->origin(); }
  [[nodiscard]] std::unique_ptr<reader> open(std::uint64_t offset, std::uint64_t bytes) const override {
    return std::make_unique<mapping_reader>(*this, inner_.open(offset, bytes));
  }

 private:
  class mapping_reader final : public reader {
   public:
    mapping_reader(mapped_source const& owner, std::unique_ptr<reader> inner)
        : owner_{owner}, inner_{std::move(inner)} {}

    void read(byte_span out) override {
      if (out.size() % owner_.unit_bytes_ != 0) throw std::logic_error{"a read ends inside an element"};
      inner_->read(out);
      owner_.change_(out);
    }

   private:
    mapped_source const& owner_;
    std::unique_ptr<reader> inner_;
  };

  location inner_;
  std::uint32_t unit_bytes_;
  std::function<void(byte_span)> change_;
};

}  // namespace

location mapped(location inner, std::uint32_t unit_bytes, std::function<void(byte_span)> change) {
  return {std::make_shared<mapped_source>(std::move(inner), unit_bytes, std::move(change))};
}

location byte_swapped(location inner, std::uint32_t word_bytes) {
  if (word_bytes == 1) return inner;
  return mapped(std::move(inner), word_bytes, [word_bytes](byte_span bytes) {
    for (std::size_t at = 0; at < bytes.size(); at += word_bytes) std::ranges::reverse(bytes.subspan(at, word_bytes));
  });
}

location sign_flipped(location inner, std::uint32_t period_bytes) {
  return mapped(std::move(inner), period_bytes, [period_bytes](byte_span bytes) {
    for (std::size_t at = period_bytes - 1; at < bytes.size(); at += period_bytes) bytes[at] ^= std::byte{0x80};
  });
}

}  // namespace gpudiff
