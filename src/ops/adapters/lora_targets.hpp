#pragma once

#include <set>
#include "adapters/write.hpp"
#include "models/model.hpp"

namespace gpudiff {

/// A model as PEFT sees it. What cannot be seen so keeps its stored name, and is added to `opaque`.
model as_loaded(model const& input, live_model const& live, std::set<std::string>& opaque);

/// Says which tensors a LoRA of one dialect can change, and as what module.
struct module_finder {
  adapters::dialect wanted;
  bool in_pipeline;
  bool is_gpt2;
  /// Null unless the names are live ones.
  live_model const* live;

  [[nodiscard]] std::optional<adapters::lora_module> operator()(tensor_pair const& pair) const;
};

}  // namespace gpudiff
