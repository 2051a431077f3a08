#pragma once

#include <functional>

#include "lineage/sketch_file.hpp"

namespace gpudiff::lineage {

/// The sketches that earlier runs left in a folder: a file for each model.
class kept_sketches {
 public:
  /// `settings` are the options that change what is read of a model.
  kept_sketches(std::string folder, value const& settings, std::shared_ptr<store const> files,
                std::function<void(std::string)> warn);

  /// None if there are none, or a file that they were made from has changed.
  [[nodiscard]] std::optional<sketched_model> recall(std::string const& path) const;
  /// A sketch holds its model's short vectors whole, so only the model's `readers` may read it.
  void keep(std::string const& path, sketched_model const& model, std::vector<observation> evidence,
            file_readers const& readers) const;

 private:
  [[nodiscard]] std::string file_for(std::string const& path) const;

  std::string folder_;
  std::string settings_;
  std::shared_ptr<store const> files_;
  std::function<void(std::string)> warn_;
};

}  // namespace gpudiff::lineage
