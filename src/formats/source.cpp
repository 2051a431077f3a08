#include "formats/source.hpp"

#include <algorithm>

#include "formats/advancing_reader.hpp"

namespace gpudiff {
namespace {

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

void location::announce(std::uint64_t skipped, std::size_t bytes) const {
  input_file const* const file = data->plain_file();
  if (file != nullptr && file->is_distant() && offset + skipped < file->size()) file->fetch(offset + skipped, bytes);
}

location whole_file(std::shared_ptr<input_file const> file) { return {std::make_shared<file_source>(std::move(file))}; }
location in_memory(std::string bytes) { return {std::make_shared<memory_source>(std::move(bytes))}; }

}  // namespace gpudiff
