#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "formats/checkpoint.hpp"

namespace gpudiff::audit {

/// How far training had come at a checkpoint.
struct progress {
  std::optional<double> step{};
  /// The training loss, never a validation or best-so-far one. It may be NaN or infinite.
  std::optional<double> loss{};
};

/// From a Trainer's trainer_state.json, else from scalars in `indexes`. The step comes from the name if neither has it.
/// A trainer_state.json that is no JSON is damage.
progress read_progress(store const& files, std::string const& path,
                       std::span<std::shared_ptr<checkpoint const> const> indexes, std::optional<double> previous_step);

}  // namespace gpudiff::audit
