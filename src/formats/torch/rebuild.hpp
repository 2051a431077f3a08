#pragma once

#include <map>
#include <memory>

#include "formats/checkpoint.hpp"
#include "formats/torch/container.hpp"
#include "formats/torch/numpy.hpp"
#include "formats/views/spilled.hpp"

namespace gpudiff::torch {

/// Whether this is a call of one of torch's functions that rebuild a tensor, or a NumPy array of numbers.
bool is_tensor(pickle::heap const& objects, pickle::item found);

struct tensor_call {
  /// The function's name after `_rebuild_`. Empty if there is none.
  std::string_view what;
  pickle::item arguments;

  [[nodiscard]] bool is_dense() const { return what == "tensor" || what == "tensor_v2" || what == "tensor_v3"; }
};

/// The call inside those that make a tensor a Parameter or a subclass.
tensor_call unwrap_tensor(pickle::heap const& objects, pickle::item call);

/// Does on paper what those functions do: turns their arguments into a dtype, a shape and a source.
class rebuilder {
 public:
  explicit rebuilder(container const& file) : file_{file}, arrays_{file.objects} {}

  /// The result has no name.
  tensor rebuild(pickle::item call);

  /// Where the storage of the last tensor ends in the file.
  [[nodiscard]] std::uint64_t last_storage_end() const { return last_storage_end_; }

 private:
  tensor rebuild_view(std::string_view function, pickle::item arguments);
  location open_storage(storage_id const& id, bool needs_random_access);

  container const& file_;
  numpy_reader arrays_;
  std::map<std::pair<std::string, std::uint64_t>, location> spilled_;  ///< by key and size
  std::shared_ptr<spill_file> spill_ = std::make_shared<spill_file>();
  std::uint64_t expanded_bytes_ = 0;
  std::uint64_t last_storage_end_ = 0;
};

}  // namespace gpudiff::torch
