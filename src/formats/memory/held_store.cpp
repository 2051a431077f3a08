#include "formats/memory/held_store.hpp"

#include <algorithm>
#include <chrono>

#include "core/text.hpp"
#include "io/paths.hpp"

namespace gpudiff {
namespace {

class held_file final : public input_file {
 public:
  held_file(std::string path, std::string content, std::optional<checkpoint> index)
      : path_{std::move(path)}, content_{std::move(content)}, index_{std::move(index)} {
    auto const now = std::chrono::nanoseconds{std::chrono::system_clock::now().time_since_epoch()};
    // Memory may change between two calls, so nothing that one stored holds in the next.
    status_ = {.size = content_.size(),
               .modified_ns = now.count(),
               .is_regular = true,
               .version = std::to_string(now.count())};
    for (tensor const& entry : index_ ? std::span{index_->tensors} : std::span<tensor>{}) status_.size += entry.bytes();
  }

  [[nodiscard]] std::string const& path() const override { return path_; }
  [[nodiscard]] file_status const& status() const override { return status_; }
  void require_unchanged() const override {}
  [[nodiscard]] checkpoint const* index() const { return index_ ? &*index_ : nullptr; }

  void read_parts(std::uint64_t offset, std::span<iovec> parts) const override {
    if (index_) fail(errc::unsupported, "this model is in memory, and has no file; save it first");
    for (iovec const& part : parts) {
      if (offset > content_.size() || part.iov_len > content_.size() - offset)
        fail(errc::corrupt_file, "read past the end of the data");
      offset += content_.copy(static_cast<char*>(part.iov_base), part.iov_len, offset);
    }
  }

 private:
  std::string path_;
  std::string content_;
  std::optional<checkpoint> index_;
  file_status status_;
};

}  // namespace

void held_store::add_model(std::string const& name, checkpoint index) {
  constexpr char const* weights_name = "model.safetensors";
  index.format = file_format::memory;
  with_context(name, [&] { sort_tensors(index); });
  std::string const path = join_path(name, weights_name);
  folders_[name].emplace_back(weights_name);
  files_[path] = std::make_shared<held_file>(path, "", std::move(index));
}

void held_store::add_file(std::string const& path, std::string content) {
  if (std::string const folder = parent_of(path); !folder.empty()) folders_[folder].push_back(file_name_of(path));
  files_[path] = std::make_shared<held_file>(path, std::move(content), std::nullopt);
}

std::optional<file_status> held_store::status(std::string const& path) const {
  if (folders_.contains(path)) return file_status{.is_folder = true};
  return files_.contains(path) ? files_.at(path)->status() : others_->status(path);
}

std::vector<std::string> held_store::list(std::string const& folder) const {
  if (!folders_.contains(folder)) return others_->list(folder);
  std::vector<std::string> names = folders_.at(folder);
  sort_naturally(names);
  return names;
}

std::shared_ptr<input_file const> held_store::open(std::string const& path) const {
  return files_.contains(path) ? files_.at(path) : others_->open(path);
}

std::optional<std::string> held_store::obstacle(std::string const& path) const {
  return folders_.contains(parent_of(path)) ? std::nullopt : others_->obstacle(path);
}

std::string held_store::start_of(std::string const& path) const {
  if (!files_.contains(path)) return others_->start_of(path);
  return held_index_of(*files_.at(path)) != nullptr ? "" : store::start_of(path);
}

std::string held_store::proof(std::string const& path, file_status const& status, bool may_read) const {
  return files_.contains(path) ? status.version : others_->proof(path, status, may_read);
}

checkpoint const* held_index_of(input_file const& file) {
  auto const* const held = dynamic_cast<held_file const*>(&file);
  return held != nullptr ? held->index() : nullptr;
}

}  // namespace gpudiff
