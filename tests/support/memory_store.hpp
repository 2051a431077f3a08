#pragma once

#include <algorithm>
#include <map>
#include <set>

#include "core/text.hpp"
#include "io/store.hpp"

namespace gpudiff {

/// A store with no file system behind it. A folder exists while a file lies under it.
class memory_store final : public store {
 public:
  explicit memory_store(std::map<std::string, std::string> files) : files_{std::move(files)} {}

  [[nodiscard]] std::optional<file_status> status(std::string const& path) const override {
    if (files_.contains(path)) return file_status{.size = files_.at(path).size(), .is_regular = true};
    return list(path).empty() ? std::nullopt : std::optional{file_status{.is_folder = true}};
  }

  [[nodiscard]] std::vector<std::string> list(std::string const& folder) const override {
    std::set<std::string> found;
    for (auto const& [path, content] : files_) {
      if (path.starts_with(folder + "/")) found.insert(split(path.substr(folder.size() + 1), '/')[0]);
    }
    std::vector<std::string> names{found.begin(), found.end()};
    sort_naturally(names);
    return names;
  }

  [[nodiscard]] std::shared_ptr<input_file const> open(std::string const& path) const override {
    if (!files_.contains(path)) fail(errc::io, "there is no such file");
    return std::make_shared<file const>(path, files_.at(path));
  }

 private:
  class file final : public input_file {
   public:
    file(std::string path, std::string content)
        : path_{std::move(path)}, content_{std::move(content)}, status_{.size = content_.size(), .is_regular = true} {}

    [[nodiscard]] std::string const& path() const override { return path_; }
    [[nodiscard]] file_status const& status() const override { return status_; }
    void require_unchanged() const override {}
    void read_parts(std::uint64_t offset, std::span<iovec> parts) const override {
      for (iovec const& part : parts) {
        if (offset > size() || part.iov_len > size() - offset) fail(errc::io, "read past the end");
        offset += content_.copy(static_cast<char*>(part.iov_base), part.iov_len, offset);
      }
    }

   private:
    std::string path_;
    std::string content_;
    file_status status_;
  };

  std::map<std::string, std::string> files_;
};

}  // namespace gpudiff
