#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/bytes.hpp"
#include "remote/libcurl.hpp"
#include "remote/settings.hpp"

namespace gpudiff::remote {

/// Bytes of a file, and where they go.
struct wanted_range {
  std::uint64_t offset;
  byte_span into;
  /// If not empty, the server must refuse a file that has another ETag.
  std::string etag{};
};

/// A GET.
struct http_request {
  /// What messages call it. The URL may hold a secret, and is never shown.
  std::string name;
  std::string url;
  /// These do not follow a redirect to another host.
  std::vector<std::string> private_headers{};
  std::string ca_file{};
  std::optional<wanted_range> range{};
  /// botocore does not know `all_proxy`.
  bool takes_any_proxy = true;
};

struct content_range {
  std::uint64_t offset, bytes, total;
};

struct reply {
  /// Why there is no whole reply.
  CURLcode trouble = CURLE_OK;
  long status = 0;
  /// By names in lower case.
  std::map<std::string, std::string, std::less<>> headers{};
  /// All but a range's bytes.
  std::string body{};
  /// How many of those were stored. If more came than were asked for, the rest was not waited for.
  std::size_t received = 0;
  bool has_excess = false;
  /// What answered, and where it points on to.
  std::string url{}, redirect{};

  /// A status line starts the reply anew, as after "100 Continue".
  void add_header_line(std::string_view line);
  /// Whether more is wanted.
  bool add_body(std::string_view data, std::optional<wanted_range> const& wanted);

  [[nodiscard]] bool is_success() const { return status == 200 || status == 206; }
  [[nodiscard]] std::string header(std::string_view name) const;
  [[nodiscard]] std::optional<content_range> range() const;
};

/// Single exchanges of a request for a reply. Thread-safe.
class transport {
 public:
  transport(network_settings settings, std::atomic<bool> const& stop) : settings_{std::move(settings)}, stop_{stop} {}
  transport(transport const&) = delete;
  transport& operator=(transport const&) = delete;
  virtual ~transport() = default;

  virtual reply exchange(http_request const& wanted) = 0;

  /// Ends the exchanges that are under way, and all later ones.
  void close() { is_closed_ = true; }
  [[nodiscard]] bool is_stopped() const { return is_closed_ || stop_; }
  [[nodiscard]] network_settings const& settings() const { return settings_; }
  [[nodiscard]] std::uint64_t bytes_fetched() const { return bytes_fetched_; }

 protected:
  std::atomic<std::uint64_t> bytes_fetched_ = 0;

 private:
  network_settings settings_;
  std::atomic<bool> const& stop_;
  std::atomic<bool> is_closed_ = false;
};

/// Exchanges through libcurl, over connections that stay open.
std::unique_ptr<transport> curl_transport(network_settings settings, std::atomic<bool> const& stop);

}  // namespace gpudiff::remote
