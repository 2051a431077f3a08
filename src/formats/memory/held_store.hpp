#pragma once

#include <map>

#include "formats/checkpoint.hpp"

namespace gpudiff {

/// Adds inputs that are in memory to a store. A model stands as a folder, so every op finds it and its config as it
/// would find a saved one. Fill it before it is read.
class held_store final : public store {
 public:
  explicit held_store(std::shared_ptr<store const> others) : others_{std::move(others)} {}

  /// `name` has no slash. The index needs only its tensors.
  void add_model(std::string const& name, checkpoint index);
  /// `path` is a name, or a model's name and a name below it.
  void add_file(std::string const& path, std::string content);

  [[nodiscard]] std::optional<file_status> status(std::string const& path) const override;
  [[nodiscard]] std::vector<std::string> list(std::string const& folder) const override;
  [[nodiscard]] std::shared_ptr<input_file const> open(std::string const& path) const override;
  [[nodiscard]] std::optional<std::string> obstacle(std::string const& path) const override;
  [[nodiscard]] std::string start_of(std::string const& path) const override;
  [[nodiscard]] std::string proof(std::string const& path, file_status const& status, bool may_read) const override;
  [[nodiscard]] pinned_revisions revisions() const override { return others_->revisions(); }
  void pin(pinned_revisions const& commits) const override { others_->pin(commits); }
  [[nodiscard]] std::string admit(std::string const& given) const override { return others_->admit(given); }
  [[nodiscard]] std::uint64_t bytes_fetched() const override { return others_->bytes_fetched(); }

 private:
  std::shared_ptr<store const> others_;
  std::map<std::string, std::vector<std::string>> folders_;
  std::map<std::string, std::shared_ptr<input_file const>> files_;
};

/// What a file stands for, if it is a held model's weights. Else null.
checkpoint const* held_index_of(input_file const& file);

}  // namespace gpudiff
