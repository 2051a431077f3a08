#pragma once

#include <memory>
#include <span>

#include "audit/rules/figures.hpp"
#include "formats/checkpoint.hpp"

namespace gpudiff::audit {

/// How far training had come at a checkpoint.
struct progress {
  std::optional<double> step{};
  /// The training loss, never a validation or best-so-far one. It may be NaN or infinite.
  std::optional<double> loss{};
  trainer_record trainer{};
};

/// From a Trainer's trainer_state.json, else from scalars in `indexes`. The step comes from the name if neither has it.
/// A trainer_state.json that is no JSON is damage.
progress read_progress(store const& files, std::string const& path,
                       std::span<std::shared_ptr<checkpoint const> const> indexes, std::optional<double> previous_step);

/// Likewise, but never from the name.
progress recorded_progress(store const& files, std::string const& path,
                           std::span<std::shared_ptr<checkpoint const> const> indexes,
                           std::optional<double> previous_step);

/// From the content of a trainer_state.json. Its log counts from `previous_step`.
progress progress_of_trainer(value const& state, std::optional<double> previous_step);

/// Safetensors metadata is all text, and so are NaN and the infinities everywhere.
std::optional<double> number_or_numeral(value const& found);

/// Takes in a number or scalar tensor of a save, if it is a step counter, a loss scale or a rate of decay.
void note_number(std::string const& name, double number, trainer_record& trainer);

}  // namespace gpudiff::audit
