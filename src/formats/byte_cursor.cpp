#include "formats/byte_cursor.hpp"

#include "formats/limits.hpp"

namespace gpudiff {

byte_cursor::byte_cursor(location const& start, std::uint64_t size, std::string what)
    : start_{start}, reader_{start.open(0, size)}, size_{size}, what_{std::move(what)} {}

void byte_cursor::require(std::uint64_t bytes) const {
  if (bytes > remaining()) {
    fail(errc::corrupt_file, "truncated or damaged: {} needs {} at offset {}, but only {} follow", what_,
         counted(bytes, "byte"), position(), remaining());
  }
}

location byte_cursor::skip(std::uint64_t bytes) {
  require(bytes);
  std::uint64_t const from = position();
  skipped_ += bytes;
  if (bytes <= unread_.size()) {
    unread_.remove_prefix(bytes);
  } else {
    unread_ = {};
    fetched_ = from + bytes;
    reader_ = start_.open(fetched_, size_ - fetched_);
  }
  return start_.after(from);
}

void byte_cursor::fetch(std::uint64_t bytes) {
  require(bytes);
  if (position() - skipped_ + bytes > limits::header_bytes) {
    fail(errc::unsupported, "{} is longer than the limit of {}", what_, human_bytes(limits::header_bytes));
  }
  constexpr std::uint64_t usual_read = 1 << 16;
  std::size_t const kept = unread_.size();
  std::uint64_t const more = std::min(size_ - fetched_, std::max(bytes - kept, usual_read));
  buffer_.erase(0, buffer_.size() - kept);
  buffer_.resize(kept + more);
  reader_->read(writable_bytes_in(buffer_).subspan(kept));
  fetched_ += more;
  unread_ = buffer_;
}

std::string byte_cursor::take_line() {
  std::string line;
  for (char c = take(1)[0]; c != '\n'; c = take(1)[0]) line += c;
  return line;
}

}  // namespace gpudiff
