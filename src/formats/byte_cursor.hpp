#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

#include "formats/source.hpp"

namespace gpudiff {

/// Reads a header of unknown length from front to back, through a buffer. Running out of bytes is an error, and is
/// noticed before anything is allocated for them.
class byte_cursor {
 public:
  /// `what` names the thing in that error: "the pickle".
  byte_cursor(location const& start, std::uint64_t size, std::string what);

  [[nodiscard]] std::uint64_t position() const { return fetched_ - unread_.size(); }
  [[nodiscard]] std::uint64_t remaining() const { return size_ - position(); }

  /// Valid until the next call.
  std::string_view take(std::uint64_t bytes) {
    if (bytes > unread_.size()) fetch(bytes);
    std::string_view const taken = unread_.substr(0, bytes);
    unread_.remove_prefix(bytes);
    return taken;
  }

  template <typename Number>
  Number take_number(bool big_endian = false) {
    Number number{};
    std::memcpy(&number, take(sizeof number).data(), sizeof number);
    if (big_endian) std::ranges::reverse(std::as_writable_bytes(std::span{&number, 1}));
    return number;
  }

  /// Passes over data, which does not count towards the limit of a header, and returns where it lies.
  location skip(std::uint64_t bytes);
  [[nodiscard]] bool can_skip_cheaply() const { return start_.data->pattern() == access::random; }

  /// Without its newline.
  std::string take_line();

 private:
  void fetch(std::uint64_t bytes);

  void require(std::uint64_t bytes) const;

  location start_;
  std::unique_ptr<reader> reader_;
  std::uint64_t size_;
  std::string what_;
  std::uint64_t fetched_ = 0;
  std::uint64_t skipped_ = 0;
  std::string buffer_;
  std::string_view unread_;
};

}  // namespace gpudiff
