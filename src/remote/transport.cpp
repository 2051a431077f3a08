#include "remote/transport.hpp"

#include <cinttypes>
#include <cstdio>

#include "core/scope_exit.hpp"
#include "core/stopwatch.hpp"
#include "core/text.hpp"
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
    if (line.starts_with("HTTP/")) {
      result = {.status = std::atol(std::string{line.substr(line.find(' ') + 1)}.c_str())};
    } else if (std::size_t const colon = line.find(':'); colon != std::string_view::npos) {
      result.headers[lower_case(line.substr(0, colon))] = trimmed(line.substr(colon + 1));
    }
    return true;
  }

  bool take_body(std::string_view data) {
    constexpr std::size_t largest_listing = 64 << 20;
    constexpr std::size_t largest_refusal = 64 << 10;
    if (!range || !result.is_success()) {
      result.body += data;
      result.has_excess = result.body.size() > (result.is_success() ? largest_listing : largest_refusal);
      return !result.has_excess;
    }
    std::size_t const fitting = std::min(data.size(), range->into.size() - result.received);
    std::memcpy(range->into.data() + result.received, data.data(), fitting);
    result.received += fitting;
    result.has_excess = fitting != data.size();
    return !result.has_excess;
  }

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

std::vector<std::string> headers_of(request const& wanted) {
  std::vector<std::string> lines = wanted.private_headers;
  if (wanted.range && !wanted.range->etag.empty()) lines.push_back(formatted("If-Match: \"{}\"", wanted.range->etag));
  // The hash of an empty body. S3 requires it, and libcurl before 8 leaves it out.
  if (wanted.signing)
    lines.emplace_back("x-amz-content-sha256: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
  return lines;
}

}  // namespace

std::string reply::header(std::string_view name) const {
  auto const found = headers.find(name);
  return found != headers.end() ? found->second : std::string{};
}

std::optional<content_range> reply::range() const {
  std::uint64_t first = 0, last = 0, total = 0;
  if (std::sscanf(header("content-range").c_str(), "bytes %" SCNu64 "-%" SCNu64 "/%" SCNu64, &first, &last, &total) !=
          3 ||
      last < first || last >= total)
    return std::nullopt;
  return content_range{first, last - first + 1, total};
}

transport::~transport() {
  for (CURL* const handle : idle_) curl().cleanup(handle);
}

CURL* transport::take_handle() {
  std::lock_guard const lock{mutex_};
  CURL* const handle = idle_.empty() ? curl().init() : idle_.back();
  if (handle == nullptr) throw std::bad_alloc{};
  if (!idle_.empty()) idle_.pop_back();
  return handle;
}

void transport::describe_request(CURL* handle, request const& wanted) const {
  auto const set = curl().set;
  set(handle, CURLOPT_URL, wanted.url.c_str());
  set(handle, CURLOPT_USERAGENT, formatted("gpudiff/{}", version()).c_str());
  set(handle, CURLOPT_NOSIGNAL, 1L);
  set(handle, CURLOPT_BUFFERSIZE, 512L << 10);
  set(handle, CURLOPT_ACCEPT_ENCODING, "identity");
  set(handle, CURLOPT_HTTP_CONTENT_DECODING, 0L);
  set(handle, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  std::string const& ca_file = wanted.ca_file.empty() ? settings_.ca_file : wanted.ca_file;
  if (!ca_file.empty()) set(handle, CURLOPT_CAINFO, ca_file.c_str());
  if (!settings_.ca_folder.empty()) set(handle, CURLOPT_CAPATH, settings_.ca_folder.c_str());
  if (auto const& range = wanted.range)
    set(handle, CURLOPT_RANGE, formatted("{}-{}", range->offset, range->offset + range->into.size() - 1).c_str());
  if (!wanted.signing) return;
  if (set(handle, CURLOPT_AWS_SIGV4, formatted("aws:amz:{}:s3", wanted.signing->region).c_str()) != CURLE_OK)
    fail_remote("{}: this libcurl cannot sign requests to S3; name a newer one in GPUDIFF_LIBCURL", wanted.name);
  set(handle, CURLOPT_USERNAME, wanted.signing->key_id.c_str());
  set(handle, CURLOPT_PASSWORD, wanted.signing->secret.c_str());
}

reply transport::exchange(request const& wanted) {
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

}  // namespace gpudiff::remote
