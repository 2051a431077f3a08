#include "remote/transport.hpp"

#include <mutex>

#include "core/scope_exit.hpp"
#include "core/stopwatch.hpp"
#include "core/version.hpp"

namespace gpudiff::remote {
namespace {

/// What libcurl's callbacks share. They must not throw.
struct reception {
  transport const& owner;
  std::optional<wanted_range> const& range;
  reply result{};
  std::uint64_t bytes = 0;
  std::uint64_t bytes_at_mark = 0;
  stopwatch since_mark{};
  bool has_stalled = false;

  bool take_header(std::string_view line) {
    result.add_header_line(line);
    return true;
  }

  bool take_body(std::string_view data) { return result.add_body(data, range); }

  bool should_go_on() {
    constexpr std::uint64_t least_progress = 1024;  // A trickle must not keep a request alive.
    if (bytes >= bytes_at_mark + least_progress) {
      bytes_at_mark = bytes;
      since_mark = {};
    }
    has_stalled = since_mark.seconds() > owner.settings().timeout_seconds;
    return !has_stalled && !owner.is_stopped();
  }
};

template <bool (reception::*Take)(std::string_view)>
std::size_t on_bytes(char* data, std::size_t /*one*/, std::size_t count, void* shared) {
  auto& state = *static_cast<reception*>(shared);
  state.bytes += count;
  try {
    return (state.*Take)({data, count}) && !state.owner.is_stopped() ? count : 0;
  } catch (std::bad_alloc const&) {
    return 0;
  }
}

int on_progress(void* shared, curl_off_t /*total*/, curl_off_t /*done*/, curl_off_t /*to_send*/, curl_off_t /*sent*/) {
  return static_cast<reception*>(shared)->should_go_on() ? 0 : 1;
}

void listen(CURL* handle, reception& state) {
  auto const set = curl().set;
  set(handle, CURLOPT_HEADERFUNCTION, &on_bytes<&reception::take_header>);
  set(handle, CURLOPT_HEADERDATA, &state);
  set(handle, CURLOPT_WRITEFUNCTION, &on_bytes<&reception::take_body>);
  set(handle, CURLOPT_WRITEDATA, &state);
  set(handle, CURLOPT_XFERINFOFUNCTION, &on_progress);
  set(handle, CURLOPT_XFERINFODATA, &state);
  set(handle, CURLOPT_NOPROGRESS, 0L);
}

std::vector<std::string> headers_of(http_request const& wanted) {
  std::vector<std::string> lines = wanted.private_headers;
  if (wanted.range && !wanted.range->etag.empty()) lines.push_back(formatted("If-Match: \"{}\"", wanted.range->etag));
  return lines;
}

class over_curl final : public transport {
 public:
  using transport::transport;
  ~over_curl() override;

  reply exchange(http_request const& wanted) override;

 private:
  CURL* take_handle();
  void describe_request(CURL* handle, http_request const& wanted) const;

  std::mutex mutex_;
  std::vector<CURL*> idle_;
};

over_curl::~over_curl() {
  for (CURL* const handle : idle_) curl().cleanup(handle);
}

CURL* over_curl::take_handle() {
  std::lock_guard const lock{mutex_};
  CURL* const handle = idle_.empty() ? curl().init() : idle_.back();
  if (handle == nullptr) throw std::bad_alloc{};
  if (!idle_.empty()) idle_.pop_back();
  return handle;
}

void over_curl::describe_request(CURL* handle, http_request const& wanted) const {
  auto const set = curl().set;
  set(handle, CURLOPT_URL, wanted.url.c_str());
  set(handle, CURLOPT_USERAGENT, formatted("gpudiff/{}", version()).c_str());
  std::string const& proxy = wanted.url.starts_with("https://") ? settings().https_proxy : settings().http_proxy;
  set(handle, CURLOPT_PROXY, (proxy.empty() && wanted.takes_any_proxy ? settings().any_proxy : proxy).c_str());
  set(handle, CURLOPT_NOSIGNAL, 1L);
  set(handle, CURLOPT_BUFFERSIZE, 512L << 10);
  set(handle, CURLOPT_ACCEPT_ENCODING, "identity");
  set(handle, CURLOPT_HTTP_CONTENT_DECODING, 0L);
  set(handle, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  std::string const& ca_file = wanted.ca_file.empty() ? settings().ca_file : wanted.ca_file;
  if (!ca_file.empty()) set(handle, CURLOPT_CAINFO, ca_file.c_str());
  if (!settings().ca_folder.empty()) set(handle, CURLOPT_CAPATH, settings().ca_folder.c_str());
  if (auto const& range = wanted.range)
    set(handle, CURLOPT_RANGE, formatted("{}-{}", range->offset, range->offset + range->into.size() - 1).c_str());
}

reply over_curl::exchange(http_request const& wanted) {
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle{take_handle(), curl().cleanup};
  curl_slist* headers = nullptr;
  scope_exit const release_headers{[&] { curl().release_list(headers); }};
  for (std::string const& line : headers_of(wanted)) {
    curl_slist* const longer = curl().append(headers, line.c_str());
    if (longer == nullptr) throw std::bad_alloc{};
    headers = longer;
  }
  reception state{*this, wanted.range};
  describe_request(handle.get(), wanted);
  curl().set(handle.get(), CURLOPT_HTTPHEADER, headers);
  listen(handle.get(), state);

  CURLcode const code = curl().perform(handle.get());
  bytes_fetched_ += state.bytes;
  reply& result = state.result;
  result.trouble = state.has_stalled ? CURLE_OPERATION_TIMEDOUT : result.has_excess ? CURLE_OK : code;
  result.url = wanted.url;
  if (char const* next = nullptr; curl().get(handle.get(), CURLINFO_REDIRECT_URL, &next) == CURLE_OK && next != nullptr)
    result.redirect = next;
  curl().reset(handle.get());
  std::lock_guard const lock{mutex_};
  idle_.push_back(handle.get());
  static_cast<void>(handle.release());
  return std::move(result);
}

}  // namespace

std::unique_ptr<transport> curl_transport(network_settings settings, std::atomic<bool> const& stop) {
  return std::make_unique<over_curl>(std::move(settings), stop);
}

}  // namespace gpudiff::remote
