#include "formats/views/spilled.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <optional>
#include <utility>

#include "formats/views/view.hpp"

namespace gpudiff {
namespace {

std::string temporary_folder() {
  char const* const folder = std::getenv("TMPDIR");
  return folder != nullptr && *folder != '\0' ? folder : "/tmp";
}

descriptor unnamed_file() {
  std::string name = temporary_folder() + "/gpudiff-XXXXXX";
  descriptor file{::mkostemp(name.data(), O_CLOEXEC)};
  if (!file.is_open())
    fail(errc::io, "cannot unpack into {}: {}; set TMPDIR", temporary_folder(), system_message(errno));
  ::unlink(name.c_str());
  return file;
}

class spilled_source final : public view_source {
 public:
  spilled_source(location inner, std::uint64_t bytes, std::shared_ptr<spill_file> spill)
      : view_source{{"spilled", {{inner, bytes}}}}, inner_{std::move(inner)}, bytes_{bytes}, spill_{std::move(spill)} {}

  [[nodiscard]] access pattern() const override { return access::random; }
  [[nodiscard]] std::unique_ptr<reader> open(std::uint64_t offset, std::uint64_t bytes) const override {
    std::lock_guard const lock{mutex_};
    if (!start_) {
      std::uint64_t const start = spill_->reserve(bytes_);
      inner_.for_each_piece(bytes_, [&](std::uint64_t done, byte_view piece) { spill_->write(start + done, piece); });
      start_ = start;
    }
    return spill_->open(*start_ + offset, bytes);
  }

 private:
  location inner_;
  std::uint64_t bytes_;
  std::shared_ptr<spill_file> spill_;
  mutable std::mutex mutex_;
  mutable std::optional<std::uint64_t> start_;
};

}  // namespace

std::uint64_t spill_file::reserve(std::uint64_t bytes) {
  std::lock_guard const lock{mutex_};
  if (!file_.is_open()) file_ = unnamed_file();
  return std::exchange(size_, size_ + bytes);
}

void spill_file::write(std::uint64_t offset, byte_view bytes) {
  with_context("unpacking into " + temporary_folder(), [&] { file_.write_at(offset, bytes); });
}

std::unique_ptr<reader> spill_file::open(std::uint64_t offset, std::uint64_t /*bytes*/) const {
  return read_from(offset, [this](std::uint64_t at, byte_span out) {
    iovec part = io_part(out);
    if (!file_.read_at(at, {&part, 1})) fail(errc::io, "the temporary file in {} lost data", temporary_folder());
  });
}

location spilled(location inner, std::uint64_t bytes, std::shared_ptr<spill_file> spill) {
  return {std::make_shared<spilled_source>(std::move(inner), bytes, std::move(spill))};
}

}  // namespace gpudiff
