#include "io/descriptor.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>

namespace gpudiff {
namespace {

/// Drops the first `bytes` of `parts`, and any empty parts that follow.
std::span<iovec> without_first(std::span<iovec> parts, std::size_t bytes) {
  while (!parts.empty() && parts[0].iov_len <= bytes) {
    bytes -= parts[0].iov_len;
    parts = parts.subspan(1);
  }
  if (!parts.empty()) parts[0] = {static_cast<char*>(parts[0].iov_base) + bytes, parts[0].iov_len - bytes};
  return parts;
}

template <typename Call>
bool transfer(Call call, char const* verb, int number, std::uint64_t offset, std::span<iovec> parts) {
  for (parts = without_first(parts, 0); !parts.empty();) {
    int const count = static_cast<int>(std::min<std::size_t>(parts.size(), IOV_MAX));
    ssize_t const moved = call(number, parts.data(), count, static_cast<off_t>(offset));
    if (moved < 0 && errno == EINTR) continue;
    if (moved < 0 && errno == ESPIPE) {
      fail(errc::io,
           "cannot {0} at offset {1}: this file system cannot {0} out of order, as on a bucket mount; use a "
           "local disk and copy the file",
           verb, offset);
    }
    if (moved < 0) fail(errc::io, "cannot {} at offset {}: {}", verb, offset, system_message(errno));
    if (moved == 0) return false;
    offset += static_cast<std::uint64_t>(moved);
    parts = without_first(parts, static_cast<std::size_t>(moved));
  }
  return true;
}

}  // namespace

descriptor::~descriptor() {
  if (is_open()) ::close(number_);
}

bool descriptor::read_at(std::uint64_t offset, std::span<iovec> parts) const {
  return transfer(::preadv, "read", number_, offset, parts);
}

void descriptor::write_at(std::uint64_t offset, std::span<iovec> parts) const {
  if (!transfer(::pwritev, "write", number_, offset, parts)) fail(errc::io, "the file system takes no more bytes");
}

void descriptor::write_at(std::uint64_t offset, byte_view bytes) const {
  iovec part = io_part(bytes);
  write_at(offset, {&part, 1});
}

std::uint64_t open_file_limit() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

}  // namespace gpudiff
