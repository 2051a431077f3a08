#include "adapters/live_names.hpp"

#include <algorithm>
#include "core/error.hpp"

namespace gpudiff::adapters {

void settle_by_loader(lora_module& module, live_model const& live) {
  if (module.is_settled || !module.path.component.empty()) return;
  std::optional<std::string> const name = live.find(module.path.name + ".weight");
  if (!name) {
    live_place const place = live.rules().loose_place_of(module.path.name + ".weight");
    if (place.conversion == nullptr) return;
    fail(errc::refused,
         "the base's loader makes '{}' of module '{}'; apply the adapter, and extract a LoRA with delta --rank",
         place.names[0], module.path.name);
  }
  module.path.name = name->substr(0, name->rfind('.'));
  if (!live.rules().is_live(*name) || !module.kernel.empty()) return;
  layer_kind const kind = live.rules().kind_of(*name);
  module.is_settled = true;
  module.is_embedding = kind == layer_kind::embedding;
  module.is_parameter = kind == layer_kind::parameter || kind == layer_kind::transposed_parameter;
  if (module.is_parameter) module.path.name = *name;
  bool const is_transposed = module.is_embedding || kind == layer_kind::transposed;
  if (!module.magnitudes.empty() && (module.is_parameter || is_transposed != module.magnitudes_are_of_columns))
    fail(errc::unsupported, "module '{}' has DoRA magnitudes that PEFT cannot put on that layer", module.path.name);
  if (is_transposed && !module.is_transposed) module.factors = transposed(module.factors);
  module.is_transposed = is_transposed;
}

low_rank stacked_factors(std::span<low_rank const> experts, bool is_transposed) {
  std::size_t rank = 0;
  std::size_t rows = 0;
  std::size_t columns = 0;
  for (low_rank const& one : experts) {
    rank = std::max(rank, one.down.rows);
    rows = std::max(rows, is_transposed ? one.down.columns : one.up.rows);
    columns = std::max(columns, is_transposed ? one.up.rows : one.down.columns);
  }
  low_rank stack{matrix::zeros(rows, rank * experts.size()), matrix::zeros(rank * experts.size(), columns)};
  for (std::size_t expert = 0; expert < experts.size(); ++expert) {
    low_rank const one = is_transposed ? transposed(experts[expert]) : experts[expert];
    std::ranges::copy(one.down.values,
                      stack.down.values.begin() + static_cast<std::ptrdiff_t>(expert * rank * columns));
    for (std::size_t i = 0; i < one.up.values.size(); ++i)
      stack.up.values[(i / one.up.columns * rank + i % one.up.columns) * experts.size() + expert] = one.up.values[i];
  }
  return stack;
}

std::string peft_place_of(lora_module const& module, std::set<std::string> const& all_paths, live_model const* live) {
  std::string const& path = module.path.name;
  if (!module.is_parameter || live == nullptr) return path;
  std::string const owner = path.substr(0, path.rfind('.'));
  std::string place = owner;
  bool is_later = false;
  for (std::string const& name : live->rules().parameters_of(owner)) {
    std::string const other = formatted("{}.{}", owner, name);
    if (is_later && all_paths.contains(other)) place += ".base_layer";
    is_later = is_later || other == path;
  }
  return place;
}

}  // namespace gpudiff::adapters
