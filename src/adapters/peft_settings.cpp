#include "adapters/peft_settings.hpp"

#include "core/contains.hpp"
#include "core/error.hpp"
#include "core/json_read.hpp"
#include "core/json_write.hpp"
#include "core/text.hpp"

namespace gpudiff::adapters {
namespace {

/// std::regex recurses for each character, of a pattern and of a name.
constexpr std::size_t longest_pattern = 1000;
/// libstdc++'s own flag: a pattern such as (.*)* would otherwise take for ever.
constexpr auto without_backtracking = std::regex::ECMAScript | std::regex_constants::__polynomial;

std::optional<double> look_up(std::vector<std::pair<std::regex, value>> const& patterns, std::string const& module,
                              value const& fallback) {
  for (auto const& [pattern, content] : patterns) {
    if (module.size() <= longest_pattern && std::regex_match(module, pattern)) return content.if_number();
  }
  return fallback.if_number();
}

}  // namespace

peft_settings::peft_settings(checkpoint const& index, std::string const& part) {
  for (settings_file const& file : index.settings) {
    if (file.name != "adapter_config.json") continue;
    config_ = file.content.members();
    if (config_.empty()) problems_.emplace_back("its adapter_config.json cannot be read");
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
  alphas_ = patterns_in("alpha_pattern");
  ranks_ = patterns_in("rank_pattern");
  find_unknown_variants();
}

peft_settings::pattern_list peft_settings::patterns_in(char const* key) {
  pattern_list patterns;
  for (auto const& [pattern, content] : config_[key].members()) {
    try {
      if (pattern.size() > longest_pattern) throw std::regex_error{std::regex_constants::error_complexity};
      patterns.emplace_back(std::regex{R"((.*\.)?()" + pattern + ")", without_backtracking}, content);
    } catch (std::regex_error const&) {
      problems_.push_back(formatted("the pattern '{}' of its {} is not understood", pattern, key));
    }
  }
  return patterns;
}

void peft_settings::find_unknown_variants() {
  std::string const& type = config_["peft_type"].text();
  if (!contains(std::array{"", "LORA", "LOHA", "LOKR"}, type))
    problems_.push_back(formatted("PEFT's {} is not understood", type));
  for (char const* key : {"layer_replication", "target_parameters", "trainable_token_indices",
                          "alora_invocation_tokens", "use_qalora", "arrow_config", "use_bdlora"}) {
    if (!contains(std::array{"null", "false", "[]", "{}"}, to_json(config_[key])))
      problems_.push_back(formatted("PEFT's {} is not understood", key));
  }
  // These take a part out of the base before training, which the adapter does not hold.
  std::string const& start = config_["init_lora_weights"].text();
  if (any_glob_matches({"pissa*", "olora", "corda", "loftq", "lora_ga"}, lower_case(start)))
    problems_.push_back(
        formatted("it was initialised by {}, which changes the base; PEFT can convert it to plain LoRA", start));
}

std::optional<double> peft_settings::alpha_of(std::string const& module) const {
  return look_up(alphas_, module, config_[config_.find("lora_alpha") != nullptr ? "lora_alpha" : "alpha"]);
}

std::optional<double> peft_settings::rank_of(std::string const& module) const {
  return look_up(ranks_, module, config_["r"]);
}

}  // namespace gpudiff::adapters
