#include "formats/source.hpp"

#include <algorithm>

#include "core/prefault.hpp"

namespace gpudiff {
namespace {

class file_source final : public source {
 public:
  explicit file_source(std::shared_ptr<input_file const> file) : file_{std::move(file)} {
    // A file is known by its inode and state, whatever its name.
    file_status const& is = file_->status();
    identity_ = is.inode == 0
                    ? source::identity()
                    : hash_bytes(bytes_in(formatted("{} {} {} {}", is.device, is.inode, is.changed_ns, is.stamp())));
  }

  [[nodiscard]] std::string origin() const override { return file_->path(); }
  [[nodiscard]] input_file const* plain_file() const override { return file_.get(); }
  [[nodiscard]] std::unique_ptr<reader> open(std::uint64_t offset, std::uint64_t /*bytes*/) const override {
    return read_from(offset, [this](std::uint64_t at, byte_span out) { file_->read(at, out); });
  }
  void extents(std::uint64_t offset, std::uint64_t bytes, std::vector<file_range>& out) const override {
    if (offset < file_->size()) out.push_back({file_.get(), offset, offset + std::min(bytes, file_->size() - offset)});
  }
  [[nodiscard]] hash128 identity() const override { return identity_; }

 private:
  std::shared_ptr<input_file const> file_;
  hash128 identity_{};
};

class memory_source final : public source {
 public:
  memory_source(byte_view bytes, std::shared_ptr<void const> owner) : bytes_{bytes}, owner_{std::move(owner)} {}

  [[nodiscard]] std::string origin() const override { return "memory"; }
  [[nodiscard]] std::unique_ptr<reader> open(std::uint64_t offset, std::uint64_t /*bytes*/) const override {
    return read_from(offset, [this](std::uint64_t at, byte_span out) {
      if (at > bytes_.size() || out.size() > bytes_.size() - at)
        fail(errc::corrupt_file, "read past the end of the data");
      std::copy_n(bytes_.subspan(at).begin(), out.size(), out.begin());
    });
  }

 private:
  byte_view bytes_;
  std::shared_ptr<void const> owner_;
};

}  // namespace

hash128 source::identity() const { return hash_bytes(bytes_in(formatted("{}", static_cast<void const*>(this)))); }

std::string location::read(std::uint64_t skipped, std::size_t bytes) const {
  std::string content;
  reserve_filled(content, bytes);
  content.resize(bytes);
  open(skipped, bytes)->read(writable_bytes_in(content));
  return content;
}

void location::for_each_piece(std::uint64_t bytes, std::function<void(std::uint64_t, byte_view)> const& take) const {
  std::unique_ptr<reader> const input = open(0, bytes);
  std::vector<std::byte> piece;
  for (std::uint64_t done = 0; done < bytes; done += piece.size()) {
    piece.resize(std::min<std::uint64_t>(256 << 10, bytes - done));
    with_context(data->origin(), [&] { input->read(piece); });
    take(done, piece);
  }
}

void location::announce(std::uint64_t skipped, std::size_t bytes) const {
  std::vector<file_range> ranges;
  extents(skipped, bytes, ranges);
  for (auto const& [file, begin, end] : ranges) {
    if (file->is_distant()) file->fetch(begin, end - begin);
  }
}

hash128 hash_of(location const& where, std::uint64_t bytes) {
  hash_stream stream;
  where.for_each_piece(bytes, [&](std::uint64_t /*offset*/, byte_view piece) { stream.add(piece); });
  return stream.finish();
}

location whole_file(std::shared_ptr<input_file const> file) { return {std::make_shared<file_source>(std::move(file))}; }

location borrowed(byte_view bytes, std::shared_ptr<void const> owner) {
  return {std::make_shared<memory_source>(bytes, std::move(owner))};
}

location in_memory(std::string bytes) {
  auto const owned = std::make_shared<std::string const>(std::move(bytes));
  return borrowed(bytes_in(*owned), owned);
}

}  // namespace gpudiff
