#include "formats/hdf5/listing.hpp"

#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <fstream>

#include "core/json.hpp"
#include "core/scope_exit.hpp"
#include "formats/limits.hpp"
#include "io/descriptor.hpp"

namespace gpudiff::hdf5 {
namespace {

/// From the child: a range that it wants, or with the offset `finished` the size of the JSON that follows.
struct child_message {
  std::uint64_t offset, bytes;
};
constexpr std::uint64_t finished = UINT64_MAX;

bool send_all(int socket, byte_view bytes) {
  while (!bytes.empty()) {
    ssize_t const sent = ::send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return false;
    bytes = bytes.subspan(std::max<ssize_t>(sent, 0));
  }
  return true;
}

bool receive_all(int socket, byte_span out) {
  while (!out.empty()) {
    ssize_t const got = ::recv(socket, out.data(), out.size(), 0);
    if (got == 0 || (got < 0 && errno != EINTR)) return false;
    out = out.subspan(std::max<ssize_t>(got, 0));
  }
  return true;
}

void limit_child(std::uint64_t file_size) {
  constexpr std::uint64_t bytes_per_second = 1 << 20;
  constexpr std::uint64_t most_memory = std::uint64_t{2} << 30;
  for (int const signal : {SIGSEGV, SIGBUS, SIGFPE, SIGABRT, SIGILL, SIGXCPU, SIGINT, SIGTERM})
    std::signal(signal, SIG_DFL);
  rlim_t const seconds = 3 + file_size / bytes_per_second;
  std::uint64_t pages = 0;
  std::ifstream{"/proc/self/statm"} >> pages;
  rlim_t const memory = pages == 0 ? RLIM_INFINITY : pages * static_cast<std::uint64_t>(::getpagesize()) + most_memory;
  for (auto const& [resource, most] : {std::pair{RLIMIT_CPU, seconds}, {RLIMIT_AS, memory}, {RLIMIT_CORE, 0}}) {
    rlimit const limit{most, most};
    ::setrlimit(resource, &limit);
  }
}

/// It never returns, so that nothing of the parent's runs twice.
[[noreturn]] void run_child(int socket, std::uint64_t size) noexcept {
  // Another thread's socket, or a lock on a file, must not live on here.
  ::dup2(socket, 0);
  ::closefrom(1);
  limit_child(size);
  auto const fetch = [size](std::uint64_t offset, byte_span out) {
    child_message const wanted{offset, out.size()};
    return offset <= size && out.size() <= size - offset && send_all(0, std::as_bytes(std::span{&wanted, 1})) &&
           receive_all(0, out);
  };
  std::string text;
  try {
    text = to_json(list_datasets(fetch, size));
  } catch (error const& cause) {
    text = to_json(object{{"error", cause.what()}, {"is_damage", cause.code() == errc::corrupt_file}});
  }
  child_message const done{finished, text.size()};
  if (send_all(0, std::as_bytes(std::span{&done, 1}))) send_all(0, bytes_in(text));
  ::_exit(0);
}

}  // namespace

value listing_of(location const& file, std::uint64_t size) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    fail(errc::io, "cannot start the HDF5 reader: {}", system_message(errno));
  descriptor const own{ends[0]};
  pid_t const child = ::fork();
  if (child == 0) run_child(ends[1], size);
  int const cause = errno;
  ::close(ends[1]);
  if (child < 0) fail(errc::io, "cannot start the HDF5 reader: {}", system_message(cause));
  scope_exit const reap{[child] {
    ::kill(child, SIGKILL);
    while (::waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
    }
  }};
  for (child_message next{}; receive_all(ends[0], std::as_writable_bytes(std::span{&next, 1}));) {
    if (next.bytes > limits::header_bytes)
      fail(errc::unsupported, "its list of datasets is past the limit of {}", human_bytes(limits::header_bytes));
    if (next.offset != finished) {
      if (next.offset > size || next.bytes > size - next.offset ||
          !send_all(ends[0], bytes_in(file.read(next.offset, next.bytes))))
        break;
      continue;
    }
    std::string text(next.bytes, '\0');
    if (!receive_all(ends[0], writable_bytes_in(text))) break;
    value listing = parse_json(text);
    if (listing["error"].is_null()) return listing;
    fail(listing["is_damage"].is_true() ? errc::corrupt_file : errc::unsupported, "{}", listing["error"].text());
  }
  fail(errc::corrupt_file, "the HDF5 file is damaged: the HDF5 library broke down on it");
}

}  // namespace gpudiff::hdf5
