#pragma once

#include <array>
#include <cstddef>
#include <vector>

namespace gpudiff {

/// A list that allocates nothing while it has one or two items.
template <typename Item>
class short_list {
 public:
  [[nodiscard]] Item const* begin() const { return size_ <= few_.size() ? few_.data() : all_.data(); }
  [[nodiscard]] Item const* end() const { return begin() + size_; }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  Item const& operator[](std::size_t i) const { return begin()[i]; }
  [[nodiscard]] Item const& back() const { return end()[-1]; }

  void push_back(Item item) {
    if (size_ == few_.size()) all_.assign(few_.begin(), few_.end());
    (size_ < few_.size() ? few_[size_] : all_.emplace_back()) = item;
    ++size_;
  }
  void clear() { size_ = 0; }

 private:
  std::array<Item, 2> few_{};
  std::vector<Item> all_;
  std::size_t size_ = 0;
};

}  // namespace gpudiff
