#pragma once

#include "engine/measures/sketch.hpp"
#include "lineage/origin.hpp"
#include "models/model.hpp"

namespace gpudiff::lineage {

/// A learned tensor without its values.
struct sketched_tensor {
  /// It has no location.
  tensor header;
  std::string type_name;
  bool is_quantized = false;
  /// The sum of squares that storing it in its type should cost. NaN if that is not known.
  double rounding = 0;
  sketch found{};
};

/// All that is kept of one read of a model.
struct sketched_model {
  /// As `describe_model` gives it.
  object described{};
  std::vector<sketched_tensor> tensors{};
  /// Of each tensor that a loader would use, learned or not.
  std::vector<std::pair<std::string, hash128>> digests{};
  /// As `fingerprint` gives it, by which a merge's record names its inputs. Empty for a packed model.
  std::string digest{};
  /// What else decides its meaning, such as an adapter's scales.
  std::string settings{};
  /// The parts that may be weights and were not read.
  std::vector<std::string> unread_weights{};
  /// For each of its files, what a link to it would share, and its size.
  std::vector<std::pair<std::string, std::uint64_t>> files{};
  origin recorded{};
  std::vector<std::string> warnings{};

  [[nodiscard]] std::string const& path() const { return described["path"].text(); }
};

/// Reads the selected tensors once, and fills in `tensors`, `digests`, `digest` and `unread_weights`.
void sketch_model(engine& runner, model const& input, sketched_model& result);

}  // namespace gpudiff::lineage
