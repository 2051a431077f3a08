#pragma once

#include <memory>
#include <mutex>
#include <set>

#include "remote/transport.hpp"

namespace gpudiff::remote {

/// Scheme, host and port, in lower case, with any user's name.
std::string origin_of(std::string_view url);

/// Gets an answer to a request, whatever its status, or throws a `remote_error` that says why there is none.
/// Thread-safe.
class client {
 public:
  explicit client(std::unique_ptr<transport> wire) : wire_{std::move(wire)} {}

  /// Tries again after a fault that may pass.
  reply get(http_request const& wanted);
  /// Also follows redirects.
  reply follow(http_request wanted);

  transport& wire() { return *wire_; }

 private:
  /// A server that has used up one request's attempts gets a single one for each of the next, until it answers. So a
  /// thousand jobs do not each wait for a server that is down.
  unsigned attempts_for(std::string const& origin);
  void note_health(std::string const& origin, bool is_down);
  void wait(double seconds) const;

  std::unique_ptr<transport> wire_;
  std::mutex mutex_;
  std::set<std::string> down_;
};

/// A file behind redirects, whose end is remembered until it expires. Thread-safe.
class redirected_file {
 public:
  redirected_file(std::shared_ptr<client> through, http_request first)
      : client_{std::move(through)}, first_{std::move(first)} {}

  reply get(wanted_range const& range);

 private:
  std::shared_ptr<client> client_;
  http_request first_;
  std::mutex mutex_;
  std::string last_url_;
};

/// The same request for another URL. What is private stays only if the host does.
http_request redirected(http_request wanted, std::string url);

}  // namespace gpudiff::remote
