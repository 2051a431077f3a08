#include "align/conventions.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/contains.hpp"
#include "core/text.hpp"

namespace gpudiff {

std::string without_adapter_name(std::string const& name) {
  if (!contains(name, ".default")) return name;
  std::string saved = replace_all(name + ".", ".modules_to_save.default.", ".");
  saved = replace_all(saved, ".lora_magnitude_vector.default.weight.", ".lora_magnitude_vector.");
  saved = replace_all(saved, ".default.", ".");
  saved.pop_back();
  return saved;
}

std::string without_parametrization(std::string const& name) {
  constexpr std::string_view marker = ".parametrizations.";
  std::size_t const start = ("." + name).rfind(marker);
  if (start == std::string::npos) return name;
  static std::map<std::string, std::string> const suffixes{
      {".original0", "_g"}, {".original1", "_v"}, {".original", "_orig"}, {".0._u", "_u"}, {".0._v", "_v"}};
  std::string const rest = name.substr(start + marker.size() - 1);
  std::size_t const dot = std::min(rest.find('.'), rest.size());
  auto const suffix = suffixes.find(rest.substr(dot));
  return suffix == suffixes.end() ? name : name.substr(0, start) + rest.substr(0, dot) + suffix->second;
}

std::string plain_name(std::string const& name) {
  // These wrap any module; the others only a whole model, as DDP, PEFT and a task's head do.
  static std::set<std::string> const wrappers{"_orig_mod",       "_fsdp_wrapped_module",
                                              "_fpw_module",     "_checkpoint_wrapped_module",
                                              "_forward_module", "base_layer"};
  static std::set<std::string> const prefixes{"module",  "model",   "base_model", "transformer", "language_model",
                                              "bert",    "roberta", "distilbert", "albert",      "electra",
                                              "deberta", "mpnet",   "gpt_neox",   "vit",         "swin",
                                              "resnet",  "dinov2",  "wav2vec2",   "params",      "params_ema"};
  std::vector<std::string> parts = split(without_parametrization(without_adapter_name(name)), '.');
  std::string last = parts.back() == "gamma" ? "weight" : parts.back() == "beta" ? "bias" : parts.back();
  parts.pop_back();
  std::string plain;
  for (std::string const& part : parts) {
    if (!wrappers.contains(part) && !(plain.empty() && prefixes.contains(part))) plain += part + ".";
  }
  return plain + last;
}

std::vector<name_match> match_plain_names(std::span<std::string const> a, std::span<std::string const> b) {
  std::vector<name_match> matches;
  if (a.empty() || b.empty()) return matches;
  std::map<std::string, std::pair<std::vector<std::size_t>, std::vector<std::size_t>>> holders;
  for (std::size_t i = 0; i < a.size(); ++i) holders[plain_name(a[i])].first.push_back(i);
  for (std::size_t i = 0; i < b.size(); ++i) holders[plain_name(b[i])].second.push_back(i);
  for (auto const& [plain, sides] : holders) {
    if (sides.first.size() == 1 && sides.second.size() == 1) matches.push_back({sides.first[0], sides.second[0]});
  }
  return matches;
}

}  // namespace gpudiff
