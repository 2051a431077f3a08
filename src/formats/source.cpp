#include "formats/source.hpp"

#include <algorithm>

namespace gpudiff {
namespace {

/// Reads through any function of an offset and a buffer.
template <typename ReadAt>
class advancing_reader final : public reader {
 public:
  advancing_reader(std::uint64_t offset, ReadAt read_at) : offset_{offset}, read_at_{read_at} {}

  void read(byte_span out) override {
    read_at_(offset_, out);
    offset_ += out.size();
  }

 private:
  std::uint64_t offset_;
  ReadAt read_at_;
};

template <typename ReadAt>
std::unique_ptr<reader> read_from(std::uint64_t offset, ReadAt read_at) {
  return std::make_unique<advancing_reader<ReadAt>>(offset, read_at);
}

class file_source final : public source {
 public:
  explicit file_source(std::shared_ptr<input_file const> file) : file_{std::move(file)} {}

  [[nodiscard]] access pattern() const override { return access::random; }
  [[nodiscard]] std::string origin() const override { return file_->path(); }
  [[nodiscard]] input_file const* plain_file() const override { return file_.get(); }
  [[nodiscard]] std::unique_ptr<reader> open(std::uint64_t offset, std::uint64_t /*bytes*/) const override {
    return read_from(offset, [this](std::uint64_t at, byte_span out) { file_->read(at, out); });
  }

 private:
  std::shared_ptr<input_file const> file_;
};

class memory_source final : public source {
 public:
  explicit memory_source(std::string bytes) : bytes_{std::move(bytes)} {}

  [[nodiscard]] access pattern() const override { return access::random; }
  [[nodiscard]] std::string origin() const override { return "memory"; }
  [[nodiscard]] std::unique_ptr<reader> open(std::uint64_t offset, std::uint64_t /*bytes*/) const override {
    return read_from(offset, [this](std::uint64_t at, byte_span out) {
      if (at > bytes_.size() || out.size() > bytes_.size() - at)
        fail(errc::corrupt_file, "read past the end of the data");
      std::copy_n(bytes_in(bytes_).subspan(at).begin(), out.size(), out.begin());
    });
  }

 private:
  std::string bytes_;
};

}  // namespace

std::string location::read(std::uint64_t skipped, std::size_t bytes) const {
  std::string content(bytes, '\0');
  open(skipped, bytes)->read(writable_bytes_in(content));
  return content;
}

location whole_file(std::shared_ptr<input_file const> file) { return {std::make_shared<file_source>(std::move(file))}; }
location in_memory(std::string bytes) { return {std::make_shared<memory_source>(std::move(bytes))}; }

}  // namespace gpudiff
