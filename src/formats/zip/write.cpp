#include "formats/zip/write.hpp"

#include <zlib.h>

#include <algorithm>
#include <memory>

#include "formats/zip/records.hpp"

namespace gpudiff::zip {
namespace {

using std::uint16_t;
using std::uint32_t;
using std::uint64_t;

constexpr uint16_t plain_version = 20;
constexpr uint16_t zip64_version = 45;
constexpr uint16_t utf8_names = 1 << 11;
constexpr uint32_t first_of_january_1980 = 0x00210000;
/// torch's own tag for an extra field that only pads.
constexpr uint16_t padding_field = 0x4246;

template <typename... Numbers>
std::string packed(Numbers... numbers) {
  std::string bytes;
  (append_little(bytes, numbers), ...);
  return bytes;
}

uint32_t narrowed(uint64_t number) { return static_cast<uint32_t>(std::min<uint64_t>(number, saturated)); }
uint16_t length_of(std::string const& text) { return static_cast<uint16_t>(text.size()); }
std::string extra_field(uint16_t tag, std::string const& content) { return packed(tag, length_of(content)) + content; }

}  // namespace

uint32_t crc_of(std::string_view bytes) {
  return static_cast<uint32_t>(crc32_z(0, reinterpret_cast<Bytef const*>(bytes.data()), bytes.size()));
}

void layout_builder::append(std::string_view bytes) {
  std::vector<placed_bytes>& pieces = layout_.framing;
  if (pieces.empty() || pieces.back().offset + pieces.back().bytes.size() != layout_.size)
    pieces.push_back({layout_.size, {}});
  pieces.back().bytes += bytes;
  layout_.size += bytes.size();
}

void layout_builder::start_record(std::string const& name, uint16_t method, uint32_t crc, uint64_t packed_size,
                                  uint64_t size) {
  uint64_t const offset = layout_.size;
  bool const is_large = std::max(size, packed_size) >= saturated;
  std::string const wide_sizes = is_large ? packed(size, packed_size) : "";
  std::string const wide_all = wide_sizes + (offset >= saturated ? packed(offset) : "");
  uint16_t const version = wide_all.empty() ? plain_version : zip64_version;
  std::string const common =
      packed(version, utf8_names, method, first_of_january_1980, crc, is_large ? saturated : narrowed(packed_size),
             is_large ? saturated : narrowed(size), length_of(name));

  std::string extra = is_large ? extra_field(zip64_field, wide_sizes) : "";
  if (alignment_ > 1) {
    uint64_t const unpadded = offset + local_bytes + name.size() + extra.size() + 4;
    extra += extra_field(padding_field, std::string(round_up(unpadded, alignment_) - unpadded, 'Z'));
  }
  append(packed(local_signature) + common + packed(length_of(extra)) + name + extra);

  extra = wide_all.empty() ? "" : extra_field(zip64_field, wide_all);
  // No comment, the first disk and no attributes.
  directory_ += packed(central_signature, version) + common +
                packed(length_of(extra), uint16_t{0}, uint64_t{0}, narrowed(offset)) + name + extra;
  ++records_;
}

void layout_builder::add(std::string const& name, std::string_view content) {
  start_record(name, stored, crc_of(content), content.size(), content.size());
  append(content);
}

void layout_builder::add_deflated(std::string const& name, std::function<void(piece_sink const&)> const& produce) {
  z_stream stream{};
  if (deflateInit2(&stream, 3, Z_DEFLATED, -MAX_WBITS, 8, Z_DEFAULT_STRATEGY) != Z_OK) throw std::bad_alloc{};
  std::unique_ptr<z_stream, int (*)(z_stream*)> const cleanup{&stream, deflateEnd};
  std::string output;
  std::string buffer(64 << 10, '\0');
  uLong crc = 0;
  auto const pack = [&](std::string_view piece, int flush) {
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): zlib only reads it.
    stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(piece.data()));
    stream.avail_in = static_cast<uInt>(piece.size());
    if (!piece.empty()) crc = crc32_z(crc, stream.next_in, piece.size());
    for (stream.avail_out = 0; stream.avail_out == 0; output.append(buffer, 0, buffer.size() - stream.avail_out)) {
      stream.next_out = reinterpret_cast<Bytef*>(buffer.data());
      stream.avail_out = static_cast<uInt>(buffer.size());
      deflate(&stream, flush);
    }
  };
  produce([&](std::string_view piece) { pack(piece, Z_NO_FLUSH); });
  pack({}, Z_FINISH);
  start_record(name, deflated, static_cast<uint32_t>(crc), output.size(), stream.total_in);
  append(output);
}

void layout_builder::reserve(std::string const& name, uint64_t bytes, uint32_t crc) {
  start_record(name, stored, crc, bytes, bytes);
  layout_.offsets.push_back(layout_.size);
  layout_.size = checked_add(layout_.size, bytes);
}

file_layout layout_builder::finish() {
  uint64_t const offset = layout_.size;
  uint64_t const bytes = directory_.size();
  append(directory_);
  auto const count = static_cast<uint16_t>(std::min<uint64_t>(records_, 0xFFFF));
  if (count == 0xFFFF || layout_.size >= saturated) {
    uint64_t const record = layout_.size;
    append(packed(end64_signature, uint64_t{end64_bytes - 12}, zip64_version, zip64_version, uint64_t{0}, records_,
                  records_, bytes, offset));
    append(packed(locator_signature, uint32_t{0}, record, uint32_t{1}));
  }
  append(packed(end_signature, uint32_t{0}, count, count, narrowed(bytes), narrowed(offset), uint16_t{0}));
  return std::move(layout_);
}

}  // namespace gpudiff::zip
