#include "formats/zip/read.hpp"

#include <algorithm>
#include <utility>

#include "formats/byte_cursor.hpp"
#include "formats/zip/records.hpp"

namespace gpudiff::zip {
namespace {

using std::uint16_t;
using std::uint32_t;
using std::uint64_t;

struct directory_place {
  uint64_t entries;
  uint64_t bytes;
  uint64_t offset;
};

bool fits(uint64_t offset, uint64_t bytes, uint64_t size) { return offset <= size && bytes <= size - offset; }

/// The end record is last but for a comment. Only one that is at least 64 kB long needs a second, longer read.
std::pair<std::string, std::size_t> find_end_record(location const& start, uint64_t size) {
  for (uint64_t const window : {256U, 0xFFFFU + end_bytes + locator_bytes}) {
    uint64_t const length = std::min(size, window);
    std::string tail = start.read(size - length, length);
    for (std::size_t at = tail.rfind("PK\x05\x06"); at != std::string::npos;
         at = at == 0 ? std::string::npos : tail.rfind("PK\x05\x06", at - 1)) {
      bool const is_whole = at + end_bytes <= length && at + end_bytes + little_at<uint16_t>(tail, at + 20) <= length;
      if (is_whole && (at >= locator_bytes || length == size)) return {std::move(tail), at};
    }
  }
  fail(errc::corrupt_file,
       "truncated: the ZIP directory, which is written last, is missing from its {}; copy or download it again",
       counted(size, "byte"));
}

directory_place find_directory(location const& start, uint64_t size) {
  auto const [tail, at] = find_end_record(start, size);
  directory_place place{little_at<uint16_t>(tail, at + 10), little_at<uint32_t>(tail, at + 12),
                        little_at<uint32_t>(tail, at + 16)};
  if (at >= locator_bytes && little_at<uint32_t>(tail, at - locator_bytes) == locator_signature) {
    auto const offset = little_at<uint64_t>(tail, at - locator_bytes + 8);
    std::string const record =
        fits(offset, end64_bytes, size) ? start.read(offset, end64_bytes) : std::string(end64_bytes, '\0');
    if (little_at<uint32_t>(record, 0) != end64_signature)
      fail(errc::corrupt_file, "its ZIP64 end record is not where it should be");
    place = {little_at<uint64_t>(record, 32), little_at<uint64_t>(record, 40), little_at<uint64_t>(record, 48)};
  }
  if (!fits(place.offset, place.bytes, size) || place.entries > place.bytes / central_bytes) {
    fail(errc::corrupt_file, "its ZIP directory of {} entries at offset {} does not fit the file", place.entries,
         place.offset);
  }
  return place;
}

/// The ZIP64 field lists only the values that did not fit, in this order.
void widen_sizes(entry& found, std::string_view extra) {
  while (extra.size() >= 4) {
    std::string_view const field = extra.substr(4, little_at<uint16_t>(extra, 2));
    if (little_at<uint16_t>(extra, 0) == zip64_field) {
      std::size_t at = 0;
      for (uint64_t* number : {&found.size, &found.packed_size, &found.header_offset}) {
        if (*number == saturated) *number = little_at<uint64_t>(field, std::exchange(at, at + 8));
      }
      return;
    }
    extra.remove_prefix(4 + field.size());
  }
}

entry read_entry(byte_cursor& directory) {
  std::string_view const fixed = directory.take(central_bytes);
  if (little_at<uint32_t>(fixed, 0) != central_signature) fail(errc::corrupt_file, "its ZIP directory is damaged");
  entry found{.name = {},
              .flags = little_at<uint16_t>(fixed, 8),
              .method = little_at<uint16_t>(fixed, 10),
              .crc = little_at<uint32_t>(fixed, 16),
              .packed_size = little_at<uint32_t>(fixed, 20),
              .size = little_at<uint32_t>(fixed, 24),
              .header_offset = little_at<uint32_t>(fixed, 42)};
  auto const name_bytes = little_at<uint16_t>(fixed, 28);
  auto const extra_bytes = little_at<uint16_t>(fixed, 30);
  auto const comment_bytes = little_at<uint16_t>(fixed, 32);
  found.name = directory.take(name_bytes);
  std::replace(found.name.begin(), found.name.end(), '\\', '/');  // Some Windows tools write these.
  widen_sizes(found, directory.take(extra_bytes));
  directory.take(comment_bytes);
  return found;
}

}  // namespace

archive::archive(location start, uint64_t size) : start_{std::move(start)}, size_{size} {
  directory_place const place = find_directory(start_, size);
  byte_cursor directory{start_.after(place.offset), place.bytes, "the ZIP directory"};
  // By size, not by count: some writers let a 16-bit count wrap.
  while (directory.remaining() >= central_bytes || entries_.size() < place.entries)
    entries_.push_back(read_entry(directory));
  for (entry const& record : entries_) start_.announce(record.header_offset, local_bytes);
  std::ranges::sort(entries_, [](entry const& a, entry const& b) { return a.name < b.name; });
  auto const twice = std::ranges::adjacent_find(
      entries_, [](entry const& a, entry const& b) { return a.name == b.name && !a.name.ends_with('/'); });
  if (twice != entries_.end()) fail(errc::corrupt_file, "the ZIP record '{}' is there twice", twice->name);
}

entry const* archive::find(std::string_view name) const {
  auto const found = std::ranges::partition_point(entries_, [&](entry const& e) { return e.name < name; });
  return found != entries_.end() && found->name == name ? &*found : nullptr;
}

location archive::open(entry const& wanted) const {
  constexpr uint64_t best_deflate_ratio = 1032;
  if ((wanted.flags & 1) != 0) fail(errc::unsupported, "the ZIP record '{}' is encrypted", wanted.name);
  if (!fits(wanted.header_offset, local_bytes, size_)) {
    fail(errc::corrupt_file, "the ZIP record '{}' starts past the end of the file", wanted.name);
  }
  // torch pads with an extra field that only the local header shows.
  std::string const local = start_.read(wanted.header_offset, local_bytes);
  uint64_t const offset =
      wanted.header_offset + local_bytes + little_at<uint16_t>(local, 26) + little_at<uint16_t>(local, 28);
  if (little_at<uint32_t>(local, 0) != local_signature)
    fail(errc::corrupt_file, "the header of the ZIP record '{}' is damaged", wanted.name);
  if (!fits(offset, wanted.packed_size, size_))
    fail(errc::corrupt_file, "the ZIP record '{}' ends past the end of the file", wanted.name);
  if (wanted.method != stored && wanted.method != deflated) {
    fail(errc::unsupported, "the ZIP record '{}' is packed with method {}; only stored and deflate can be read",
         wanted.name, wanted.method);
  }
  if (wanted.method == stored ? wanted.size != wanted.packed_size
                              : wanted.size / best_deflate_ratio > wanted.packed_size) {
    fail(errc::corrupt_file, "the ZIP record '{}' claims {} bytes, which its {} cannot hold", wanted.name, wanted.size,
         wanted.packed_size);
  }
  return wanted.method == stored ? start_.after(offset) : inflated(start_.after(offset), wanted);
}

std::string archive::read(entry const& wanted, uint64_t limit) const {
  if (wanted.size > limit)
    fail(errc::unsupported, "the ZIP record '{}' is larger than the limit of {}", wanted.name, human_bytes(limit));
  return open(wanted).read(0, wanted.size);
}

}  // namespace gpudiff::zip
