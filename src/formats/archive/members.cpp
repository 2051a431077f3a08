#include "formats/archive/members.hpp"

#include <zlib.h>

#include <charconv>
#include <numeric>

#include "core/error.hpp"
#include "core/scope_exit.hpp"
#include "core/shape.hpp"
#include "core/text.hpp"
#include "formats/byte_cursor.hpp"
#include "formats/limits.hpp"
#include "formats/views/view.hpp"

namespace gpudiff::archive {
namespace {

constexpr std::size_t block_bytes = 512;
constexpr std::size_t signature_offset = 257;

std::string_view up_to_zero(std::string_view text) { return text.substr(0, text.find('\0')); }

std::uint64_t number_in(std::string_view text, int base) {
  std::uint64_t number = 0;
  // GNU tar writes a size of 8 GiB or more in binary.
  if (text.starts_with('\x80')) {
    for (char const byte : text.substr(1))
      number = checked_add(checked_multiply(number, 256), static_cast<std::uint8_t>(byte));
    return number;
  }
  text = trimmed(up_to_zero(text));
  if (!text.empty() && std::from_chars(text.data(), text.data() + text.size(), number, base).ec != std::errc{})
    fail(errc::corrupt_file, "the tar archive has a damaged number");
  return number;
}

void require_right_checksum(std::string header, std::uint64_t offset) {
  constexpr std::size_t place = 148;
  std::uint64_t const stated = number_in(header.substr(place, 8), 8);
  header.replace(place, 8, 8, ' ');
  auto const add = [](std::uint64_t sum, char byte) { return sum + static_cast<std::uint8_t>(byte); };
  if (std::accumulate(header.begin(), header.end(), std::uint64_t{0}, add) != stated)
    fail(errc::corrupt_file, "the tar archive has a damaged header at offset {}", offset);
}

/// What a header of its own says of the member that follows.
struct overrides {
  std::optional<std::string> name;
  std::optional<std::uint64_t> size;

  /// Each record is "LENGTH KEY=VALUE\n".
  void take_pax(std::string_view records) {
    while (!records.empty()) {
      std::size_t const space = records.find(' ');
      std::uint64_t const length = number_in(records.substr(0, space), 10);
      if (space == std::string_view::npos || length < space + 2 || length > records.size())
        fail(errc::corrupt_file, "the tar archive has a damaged extended header");
      std::string_view const entry = records.substr(space + 1, length - space - 2);
      if (entry.starts_with("path=")) name = entry.substr(entry.find('=') + 1);
      if (entry.starts_with("size=")) size = number_in(entry.substr(entry.find('=') + 1), 10);
      if (entry.starts_with("GNU.sparse"))
        fail(errc::unsupported, "this tar archive has sparse files; unpack it first");
      records.remove_prefix(length);
    }
  }
};

}  // namespace

std::vector<member> members_of_zip(std::shared_ptr<zip::archive const> const& records) {
  std::vector<member> members;
  for (zip::entry const& record : records->entries()) {
    if (!record.name.ends_with('/'))
      members.push_back({record.name, record.size, [records, &record] { return records->open(record); }});
  }
  return members;
}

std::vector<member> members_of_tar(location const& file, std::uint64_t size) {
  std::vector<member> members;
  byte_cursor input{file, size, "the tar archive"};
  overrides next;
  for (;;) {
    std::string const header{input.take(block_bytes)};
    if (header.find_first_not_of('\0') == std::string::npos) return members;
    require_right_checksum(header, input.position() - block_bytes);
    std::string_view const fields = header;
    char const kind = header[156];
    std::uint64_t const bytes = next.size.value_or(number_in(fields.substr(124, 12), 8));
    if (kind == 'S') fail(errc::unsupported, "this tar archive has sparse files; unpack it first");
    if (kind == 'x') {
      next.take_pax(input.take(bytes));
    } else if (kind == 'L') {
      next.name = up_to_zero(input.take(bytes));
    } else {
      bool const has_folder = up_to_zero(fields.substr(signature_offset, 6)) == "ustar" && header[345] != '\0';
      std::string const name = (has_folder ? std::string{up_to_zero(fields.substr(345, 155))} + "/" : "") +
                               std::string{up_to_zero(fields.substr(0, 100))};
      location const content = input.skip(bytes);
      if (kind == '0' || kind == '\0')
        members.push_back({next.name.value_or(name), bytes, [content] { return location{content}; }});
      next = {};
    }
    input.skip(round_up(bytes, block_bytes) - bytes);
  }
}

std::vector<member> members_of_gzipped_tar(location const& file, std::uint64_t size) {
  constexpr int gzip_header = 16;
  z_stream stream{};
  if (inflateInit2(&stream, gzip_header + MAX_WBITS) != Z_OK) throw std::bad_alloc{};
  scope_exit const release{[&] { inflateEnd(&stream); }};
  auto const spill = std::make_shared<spill_file>();
  std::string buffer(1 << 18, '\0');
  std::uint64_t unpacked = 0;
  int status = Z_OK;
  file.for_each_piece(size, [&](std::uint64_t /*offset*/, byte_view piece) {
    stream.next_in =
        reinterpret_cast<Bytef*>(const_cast<std::byte*>(piece.data()));  // NOLINT(*-const-cast): zlib only reads it.
    stream.avail_in = static_cast<uInt>(piece.size());
    // Another stream may follow the first, or zeros may pad the file.
    while (status == Z_STREAM_END ? stream.avail_in != 0 && *stream.next_in != 0
                                  : stream.avail_in != 0 || stream.avail_out == 0) {
      if (status == Z_STREAM_END) inflateReset(&stream);
      stream.next_out = reinterpret_cast<Bytef*>(buffer.data());
      stream.avail_out = static_cast<uInt>(buffer.size());
      status = inflate(&stream, Z_NO_FLUSH);
      if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
        fail(errc::corrupt_file, "the gzip archive is corrupt: {}",
             stream.msg != nullptr ? stream.msg : "zlib cannot read it");
      std::string_view const made{buffer.data(), buffer.size() - stream.avail_out};
      if (unpacked == 0 && made.size() >= block_bytes && made.substr(signature_offset, 5) != "ustar")
        fail(errc::corrupt_file, "this is a gzip archive of one file; unpack it first");
      if ((unpacked += made.size()) > size + limits::expanded_bytes)
        fail(errc::unsupported, "unpacking it adds more than the limit of {}; unpack it first",
             human_bytes(limits::expanded_bytes));
      spill->write(spill->reserve(made.size()), bytes_in(made));
    }
  });
  if (status != Z_STREAM_END) fail(errc::corrupt_file, "truncated: the gzip archive ends too early");
  if (unpacked < block_bytes) fail(errc::corrupt_file, "this is a gzip archive of one file; unpack it first");
  auto const open = [spill](std::uint64_t offset, std::uint64_t bytes) { return spill->open(offset, bytes); };
  return members_of_tar(view_of({"gunzipped", {{file, size}}, access::random}, open), unpacked);
}

}  // namespace gpudiff::archive
