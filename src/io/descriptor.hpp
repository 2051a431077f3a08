#pragma once

#include <sys/uio.h>

#include <cstdint>
#include <span>
#include <utility>

#include "core/bytes.hpp"

namespace gpudiff {

/// Owns a file descriptor.
class descriptor {
 public:
  explicit descriptor(int number = -1) : number_{number} {}
  descriptor(descriptor&& other) noexcept : number_{std::exchange(other.number_, -1)} {}
  descriptor& operator=(descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  descriptor(descriptor const&) = delete;
  descriptor& operator=(descriptor const&) = delete;
  ~descriptor();

  [[nodiscard]] int get() const noexcept { return number_; }
  [[nodiscard]] bool is_open() const noexcept { return number_ >= 0; }

  /// Fills `parts` from consecutive bytes, going on after short reads and signals. False if the file ends first.
  [[nodiscard]] bool read_at(std::uint64_t offset, std::span<iovec> parts) const;
  void write_at(std::uint64_t offset, std::span<iovec> parts) const;
  void write_at(std::uint64_t offset, byte_view bytes) const;

 private:
  int number_;
};

/// What `ulimit -n` shows.
std::uint64_t open_file_limit();

inline iovec io_part(byte_view bytes) {
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): iovec serves reads and writes alike.
  return {const_cast<std::byte*>(bytes.data()), bytes.size()};
}

}  // namespace gpudiff
