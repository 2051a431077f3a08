#include "remote/object.hpp"

#include <array>
#include <ctime>
#include <random>

#include "core/ranges.hpp"
#include "io/paths.hpp"

namespace gpudiff::remote {
namespace {

constexpr std::int64_t nanoseconds_per_second = 1'000'000'000;

/// A date that 64 bits of nanoseconds cannot hold counts as none.
std::int64_t as_nanoseconds(std::time_t seconds) {
  return seconds > 0 && seconds < INT64_MAX / nanoseconds_per_second ? seconds * nanoseconds_per_second : 0;
}

[[noreturn]] void fail_without_ranges(std::string const& address) {
  fail_remote("{}: the server ignores range requests, so the file cannot be read in parts; download it first", address);
}

[[noreturn]] void fail_as_changed(std::string const& address) {
  fail_remote("{}: the object changed while it was read; run again once it is complete", address);
}

void require_plain_bytes(std::string const& address, reply const& answer) {
  if (std::string const coding = answer.header("content-encoding");
      !coding.empty() && coding != "identity" && coding != "aws-chunked")
    fail_remote("{}: the server sends it compressed, so it cannot be read in parts; download it first", address);
}

/// The bytes that a reply brought for a range.
std::size_t bytes_brought(object const& file, wanted_range const& range, reply const& answer) {
  if (answer.status == 412 || answer.status == 416) fail_as_changed(file.address);
  if (answer.status == 404 || answer.status == 410)
    fail_remote("{}: the object was deleted while it was read", file.address);
  if (!answer.is_success()) fail_remote("{}: the server refused it with HTTP {}", file.address, answer.status);
  require_plain_bytes(file.address, answer);
  auto const differs = [](std::string const& first, std::string const& now) {
    return !first.empty() && !now.empty() && first != now;
  };
  if (differs(file.facts.etag, plain_etag(answer.header("etag"))) ||
      differs(file.facts.last_modified, answer.header("last-modified")))
    fail_as_changed(file.address);
  if (answer.status == 200) {
    if (range.offset != 0 || range.into.size() != file.facts.size) fail_without_ranges(file.address);
    if (answer.has_excess || answer.received != file.facts.size) fail_as_changed(file.address);
    return answer.received;
  }
  std::optional<content_range> const sent = answer.range();
  if (sent && sent->total != file.facts.size) fail_as_changed(file.address);
  if (!sent || sent->offset != range.offset || answer.has_excess || sent->bytes != answer.received)
    fail_remote("{}: the server sent other bytes than the range that was asked for", file.address);
  return answer.received;
}

}  // namespace

file_status object_facts::status_at(std::string const& address) const {
  // No disk has this device, and the inode lets jobs see that they read the same file.
  return {.device = UINT64_MAX,
          .inode = std::hash<std::string>{}(canonical_path(address) + '\n' + version) | 1,
          .size = size,
          .modified_ns = modified_ns,
          .is_folder = is_folder,
          .is_regular = !is_folder,
          .version = version};
}

std::string plain_etag(std::string_view header) {
  if (header.starts_with("W/")) return {};
  std::string tag{header};
  std::erase_if(tag, [](unsigned char c) { return c == '"' || c < ' '; });
  return tag;
}

std::string version_from(std::string const& etag) {
  return !etag.empty() ? etag : formatted("unknown {:x}", std::random_device{}());
}

std::int64_t nanoseconds_in(std::string const& iso_time) {
  std::tm parts{};
  char const* rest = ::strptime(iso_time.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  if (rest == nullptr) return 0;
  rest += std::strspn(rest, ".0123456789");
  std::tm zone{};
  ::strptime(rest, "%z", &zone);
  return as_nanoseconds(::timegm(&parts) - zone.tm_gmtoff);
}

reply ask_for_first_byte(std::function<reply(wanted_range const&)> const& get) {
  std::array<std::byte, 1> first{};
  return get({0, first});
}

object_facts facts_in(std::string const& address, reply const& answer) {
  if (answer.has_excess && answer.header("content-type").starts_with("text/html"))
    fail_remote("{}: this is a web page, not a file; give the address of its download", address);
  if (answer.status != 416 && (answer.has_excess || (answer.status == 206 && !answer.range())))
    fail_without_ranges(address);
  if (answer.status != 416) require_plain_bytes(address, answer);
  std::string const date = answer.header("last-modified");
  object_facts facts{.size = answer.status == 206 ? answer.range()->total : answer.received,
                     .modified_ns = as_nanoseconds(curl().parse_date(date.c_str(), nullptr)),
                     .etag = plain_etag(answer.header("etag"))};
  if (facts.etag.empty()) facts.last_modified = date;
  facts.version = version_from(facts.etag);
  return facts;
}

bool is_optional_neighbour(std::string const& address) {
  return contains(std::array{".json", ".txt", ".model", ".jinja"}, extension_of(address)) &&
         !contains(file_name_of(address), "index");
}

void object::read(std::uint64_t offset, byte_span into) const {
  // A server may send less than was asked for, if it says so.
  while (!into.empty()) {
    wanted_range const range{offset, into, facts.etag};
    std::size_t const bytes = bytes_brought(*this, range, get(range));
    offset += bytes;
    into = into.subspan(bytes);
  }
}

}  // namespace gpudiff::remote
