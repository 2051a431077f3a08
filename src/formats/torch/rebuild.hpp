#pragma once

#include <map>
#include <memory>

#include "formats/checkpoint.hpp"
#include "formats/torch/container.hpp"
#include "formats/views/spilled.hpp"

namespace gpudiff::torch {

/// Whether this is a call of one of torch's functions that rebuild a tensor.
bool is_tensor(pickle::heap const& objects, pickle::item found);

/// Does on paper what those functions do: turns their arguments into a dtype, a shape and a source.
class rebuilder {
 public:
  explicit rebuilder(container const& file) : file_{file} {}

  /// The result has no name.
  tensor rebuild(pickle::item call);

  /// Where the storage of the last tensor ends in the file.
  [[nodiscard]] std::uint64_t last_storage_end() const { return last_storage_end_; }

 private:
  tensor rebuild_view(std::string_view function, pickle::item arguments);
  location open_storage(storage_id const& id, bool needs_random_access);

  container const& file_;
  std::map<std::pair<std::string, std::uint64_t>, location> spilled_;  ///< by key and size
  std::shared_ptr<spill_file> spill_ = std::make_shared<spill_file>();
  std::uint64_t expanded_bytes_ = 0;
  std::uint64_t last_storage_end_ = 0;
};

}  // namespace gpudiff::torch
