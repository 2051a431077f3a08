#pragma once

#include <functional>
#include <mutex>

#include "core/text.hpp"
#include "remote/stores.hpp"

namespace gpudiff {

/// A server without a socket. `answer` gives each request's reply as HTTP spells it, with plain line feeds.
class scripted_transport final : public remote::transport {
 public:
  using script = std::function<std::string(remote::http_request const&)>;

  explicit scripted_transport(script answer) : transport{{.attempts = 1}, never_}, answer_{std::move(answer)} {}

  remote::reply exchange(remote::http_request const& wanted) override {
    std::lock_guard const lock{mutex_};
    std::string const text = answer_(wanted);
    std::size_t const end_of_headers = std::min(text.find("\n\n"), text.size());
    remote::reply result;
    for (std::string const& line : split(text.substr(0, end_of_headers), '\n')) result.add_header_line(line);
    result.add_body(std::string_view{text}.substr(std::min(end_of_headers + 2, text.size())), wanted.range);
    result.url = wanted.url;
    result.redirect = result.header("location");
    return result;
  }

 private:
  static inline std::atomic<bool> const never_ = false;
  script answer_;
  std::mutex mutex_;
};

inline remote::network scripted_network(scripted_transport::script answer) {
  return {std::make_shared<remote::client>(std::make_unique<scripted_transport>(std::move(answer))),
          std::make_shared<remote::range_cache>()};
}

}  // namespace gpudiff
