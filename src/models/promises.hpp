#pragma once

#include "models/model.hpp"

namespace gpudiff {

struct broken_promise {
  std::string tensor;
  std::string message;
};

/// What a model's configs and quantized layers lead one to expect of it, held against its names and shapes.
struct promise_check {
  std::vector<broken_promise> broken;
  /// Stored tensors that the loader makes one, so that their values must be equal.
  std::vector<std::pair<tensor const*, tensor const*>> ties;
  /// Those that its configs give.
  std::vector<std::uint64_t> vocabulary_sizes;
  /// The loaders' table has its class.
  bool is_known = false;
};

/// `subject` shows its decoded view. It reads no tensor.
promise_check check_promises(model const& subject);

/// The scales and other parts that a quantized layer lacks and its siblings have.
std::vector<broken_promise> parts_that_layers_lack(checkpoint const& stored);

}  // namespace gpudiff
