#pragma once

#include <string>
#include <vector>

#include "catalog/recognise.hpp"
#include "ops/framework/context.hpp"

// What the ops that know Stable Diffusion share.
namespace gpudiff {

/// The built-in catalog, with the job's --tables.
std::shared_ptr<catalog const> load_catalog(op_context& context);

option_spec component_option();
/// For `prepare`.
void require_component(job& task);

/// The classes that --component may mean: itself, or all those of `unet`, `vae`, `clip` or `ema`.
std::vector<std::string> chosen_classes(job const& task, catalog const& tables);

/// Says which components the model has, and what a damaged one lacks.
[[noreturn]] void fail_without_component(job const& task, model const& input, recognition const& found);

/// CLIP's position ids, rounded: merging leaves 40.99999 where 41 was.
struct position_ids {
  std::vector<std::int64_t> values;
  /// Positions whose id is wrong even so.
  std::vector<std::uint64_t> broken;
};

/// Empty unless this is the buffer of a recognised CLIP.
std::optional<position_ids> read_position_ids(recognition const& found, tensor const& entry);

}  // namespace gpudiff
