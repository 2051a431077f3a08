#include "formats/zip/read.hpp"

#include <zlib.h>

#include <algorithm>
#include <new>
#include <vector>

#include "formats/views/view.hpp"

namespace gpudiff::zip {
namespace {

constexpr std::size_t buffer_bytes = 64 << 10;

class inflating_reader final : public reader {
 public:
  inflating_reader(location const& packed, entry const& described)
      : described_{described},
        packed_{packed.open(0, described.packed_size)},
        buffer_(std::min<std::uint64_t>(buffer_bytes, described.packed_size)) {
    if (inflateInit2(&stream_, -MAX_WBITS) != Z_OK) throw std::bad_alloc{};
  }
  ~inflating_reader() override { inflateEnd(&stream_); }

  void read(byte_span out) override {
    if (out.empty()) return;
    stream_.next_out = reinterpret_cast<Bytef*>(out.data());
    stream_.avail_out = static_cast<uInt>(out.size());
    while (stream_.avail_out != 0) {
      if (stream_.avail_in == 0) refill();
      int const status = inflate(&stream_, Z_NO_FLUSH);
      if (status != Z_OK && (status != Z_STREAM_END || stream_.avail_out != 0)) {
        fail(errc::corrupt_file, "the deflate stream of the ZIP record '{}' is corrupt: {}", described_.name,
             stream_.msg != nullptr ? stream_.msg : "it ends too early");
      }
    }
    crc_ = crc32_z(crc_, reinterpret_cast<Bytef const*>(out.data()), out.size());
    produced_ += out.size();
    if (produced_ == described_.size && described_.crc != 0 && crc_ != described_.crc) {
      fail(errc::corrupt_file, "the ZIP record '{}' does not match its CRC-32 checksum", described_.name);
    }
  }

  void skip(std::uint64_t bytes) {
    std::vector<std::byte> dropped(std::min<std::uint64_t>(buffer_bytes, bytes));
    for (; bytes != 0; bytes -= dropped.size()) {
      dropped.resize(std::min<std::uint64_t>(dropped.size(), bytes));
      read(dropped);
    }
  }

 private:
  void refill() {
    std::size_t const bytes = std::min<std::uint64_t>(buffer_.size(), described_.packed_size - consumed_);
    packed_->read(byte_span{buffer_}.first(bytes));
    consumed_ += bytes;
    stream_.next_in = reinterpret_cast<Bytef*>(buffer_.data());
    stream_.avail_in = static_cast<uInt>(bytes);
  }

  entry const& described_;
  std::unique_ptr<reader> packed_;
  std::vector<std::byte> buffer_;
  z_stream stream_{};
  std::uint64_t consumed_ = 0;
  std::uint64_t produced_ = 0;
  uLong crc_ = 0;
};

}  // namespace

location inflated(location const& packed, entry const& described) {
  return view_of({formatted("inflated {} {}", described.size, described.crc),
                  {{packed, described.packed_size}},
                  access::sequential},
                 [=](std::uint64_t offset, std::uint64_t /*bytes*/) {
                   auto input = std::make_unique<inflating_reader>(packed, described);
                   input->skip(offset);
                   return input;
                 });
}

}  // namespace gpudiff::zip
