#include "adapters/peft_settings.hpp"

#include <algorithm>
#include "adapters/names.hpp"
#include "core/json.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"

namespace gpudiff::adapters {

peft_settings::peft_settings(checkpoint const& index, std::string const& part) {
  for (settings_file const& file : index.settings) {
    if (file.name != "adapter_config.json") continue;
    config_ = file.content.members();
    if (config_.empty())
      problems_.emplace_back(file.problem ? file.problem->what() : "its adapter_config.json is empty");
  }
  if (std::string const& text = index.metadata["lora_adapter_metadata"].text(); config_.empty() && !text.empty()) {
    try {
      for (value const all = parse_python_json(text); auto const& [key, content] : all.members()) {
        if (key.starts_with(part + ".") || !contains(key, '.')) config_.set(key.substr(key.find('.') + 1), content);
      }
    } catch (error const& cause) {
      problems_.push_back(formatted("its lora_adapter_metadata cannot be read: {}", cause.what()));
    }
  }
  alpha_ =
      number_in(config_.find("lora_alpha") == nullptr && config_.find("alpha") != nullptr ? "alpha" : "lora_alpha");
  rank_ = number_in("r");
  is_rank_stabilised_ = flag_in("use_rslora");
  is_transposed_ = flag_in("fan_in_fan_out");
  alphas_ = patterns_in("alpha_pattern");
  ranks_ = patterns_in("rank_pattern");
  is_readable_ = problems_.empty();
  find_unknown_variants();
}

std::optional<double> peft_settings::number_in(char const* key) {
  constexpr double peft_default = 8;
  value const* const given = config_.find(key);
  if (given == nullptr) return exist() ? std::optional{peft_default} : std::nullopt;
  // PEFT fails on text, and on null.
  if (!given->if_number()) problems_.push_back(formatted("its {} is {}, not a number", key, to_json(*given)));
  return given->if_number();
}

bool peft_settings::flag_in(char const* key) {
  value const& given = config_[key];
  // Python takes "false" for true, which its author can hardly have meant.
  if (!given.is_null() && given.if_flag() == nullptr && !given.if_number())
    problems_.push_back(formatted("its {} is {}, not true or false", key, to_json(given)));
  return given.is_true() || given.if_number().value_or(0) != 0;
}

module_patterns peft_settings::patterns_in(char const* key) {
  module_patterns patterns;
  if (!config_[key].is_null() && config_[key].if_object() == nullptr)
    problems_.push_back(formatted("its {} is not a JSON object", key));
  for (auto const& [pattern, content] : config_[key].members()) {
    if (!content.if_number()) {
      problems_.push_back(formatted("'{}' in its {} is {}, not a number", pattern, key, to_json(content)));
    } else if (!patterns.add(pattern, content.if_number().value_or(0))) {
      problems_.push_back(formatted("the pattern '{}' of its {} is not understood", pattern, key));
    }
  }
  return patterns;
}

void peft_settings::find_unknown_variants() {
  if (is_of_mlx()) {
    // All else in it is about the training.
    for (auto const& [key, content] : config_["lora_parameters"].members()) {
      if (content.is_set() && !contains(std::array{"rank", "scale", "dropout", "keys", "alpha"}, key))
        problems_.push_back(formatted("mlx-lm's {} is not understood", key));
    }
    if (!fixed_scale() && config_["fine_tune_type"].text() != "full")
      problems_.emplace_back("its lora_parameters have no scale");
    return;
  }
  std::string const& type = config_["peft_type"].text();
  if (!contains(std::array{"", "LORA", "LOHA", "LOKR", "TRAINABLE_TOKENS"}, type))
    problems_.push_back(formatted("PEFT's {} is not understood", type));
  std::vector<std::string> const known = tables()["peft_settings"].texts();
  for (auto const& [key, content] : config_) {
    if (content.is_set() && !contains(known, key)) problems_.push_back(formatted("PEFT's {} is not understood", key));
  }
  // The others take a part out of the base before training, which the adapter does not hold.
  std::string const& start = config_["init_lora_weights"].text();
  if (!contains(std::array{"", "gaussian", "eva", "orthogonal", "mica", "nora"}, lower_case(start)))
    problems_.push_back(formatted(
        "its init_lora_weights is {}, which changes the base or is unknown; PEFT can convert it to plain LoRA", start));
}

bool peft_settings::targets_parameter(std::string const& name) const {
  return std::ranges::any_of(parameter_targets().items(),
                             [&](value const& target) { return ("." + name).ends_with("." + target.text()); });
}

bool peft_settings::saves_whole(std::string const& name) const {
  return std::ranges::any_of(config_["modules_to_save"].items(),
                             [&](value const& module) { return contains(name, module.text() + "."); });
}

bool peft_settings::turns_stacks() const { return !natural_less(config_["peft_version"].text(), "0.19"); }

std::vector<std::uint64_t> peft_settings::trained_rows(std::string const& module) const {
  value const* given = &config_[config_["token_indices"].is_null() ? "trainable_token_indices" : "token_indices"];
  for (member const& entry : given->members()) {
    if (module.ends_with(entry.key)) given = &entry.content;
  }
  return vector_from(given->items(), [](value const& row) { return row.if_count().value_or(UINT64_MAX); });
}

std::string peft_settings::scaling() const {
  return to_json(array{alpha_, is_rank_stabilised_, config_["alpha_pattern"], config_["trainable_token_indices"]});
}

std::optional<double> peft_settings::alpha_of(std::string const& module) const {
  std::optional<double> const own = alphas_.number_of(module);
  return own ? own : alpha_;
}

std::optional<double> peft_settings::rank_of(std::string const& module) const {
  std::optional<double> const own = ranks_.number_of(module);
  return own ? own : rank_;
}

}  // namespace gpudiff::adapters
