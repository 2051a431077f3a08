#pragma once

#include <memory>
#include <string>
#include <vector>

#include "formats/checkpoint.hpp"

namespace gpudiff {

/// What a checkpoint's stored tensors mean.
struct decoded_model {
  /// Each packed weight is one tensor under its plain name, in place of its parts. The stored index if there are none.
  std::shared_ptr<checkpoint const> index;
  /// Those that were declared or found, such as "gptq".
  std::vector<std::string> methods{};
  /// The parts of a weight that is not decoded stay as they are stored.
  std::vector<notice> notices{};
};

/// Groups the parts of packed weights. It reads headers, and the few small tensors that hold shapes.
decoded_model decode_weights(std::shared_ptr<checkpoint const> const& stored, std::string const& path);

}  // namespace gpudiff
