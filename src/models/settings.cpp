#include "models/settings.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/json.hpp"
#include "core/text.hpp"
#include "models/names.hpp"

namespace gpudiff {
namespace {

struct setting {
  std::string spelling;
  value content;
};

/// By the name that transformers 4 would give each.
using setting_map = std::map<std::string, setting>;

bool is_version_or_path(std::string const& key, value const& content) {
  std::string const last = key.substr(key.rfind('.') + 1);
  return any_glob_matches({"version", "*_version", "_commit_hash"}, last) ||
         any_glob_matches({"split.*", "quantize.imatrix.file", "quantize.imatrix.dataset"}, key) ||
         (content.if_text() != nullptr && any_glob_matches({"path", "*_path", "*_dir", "url", "*_url"}, last));
}

/// transformers 5 renamed these, which changes no model.
std::string usual_key(std::string const& key) {
  std::string usual = "." + key + ".";
  for (auto const& [newer, older] : {std::pair{".rope_parameters.rope_theta.", ".rope_theta."},
                                     {".rope_parameters.", ".rope_scaling."},
                                     {".rope_scaling.type.", ".rope_scaling.rope_type."},
                                     {".dtype.", ".torch_dtype."}})
    usual = replace_all(usual, newer, older);
  return usual.substr(1, usual.size() - 2);
}

void flatten_settings(object const& members, std::string const& prefix, setting_map& out) {
  for (member const& entry : members) {
    std::string const key = prefix + entry.key;
    bool const says_nothing =
        entry.content.is_null() || (entry.key == "rope_type" && entry.content.text() == "default");
    if (object const* const inner = entry.content.if_object()) {
      flatten_settings(*inner, key + ".", out);
    } else if (!says_nothing && !is_version_or_path(key, entry.content)) {
      // A file may have both spellings, and then each counts.
      out[out.contains(usual_key(key)) ? "=" + key : usual_key(key)] = {key, entry.content};
    }
  }
}

std::optional<lazy_array> as_list(value const& content) {
  if (content.if_lazy() != nullptr) return *content.if_lazy();
  if (content.if_array() == nullptr) return std::nullopt;
  return lazy_array{content.items().size(), [&content](std::size_t i) { return content.items()[i]; }};
}

bool same_setting(value const& a, value const& b);

std::optional<std::size_t> first_difference_of(lazy_array const& a, lazy_array const& b) {
  std::size_t i = 0;
  while (i < a.size && i < b.size && same_setting(a.item(i), b.item(i))) ++i;
  return i == a.size && i == b.size ? std::nullopt : std::optional{i};
}

bool same_setting(value const& a, value const& b) {
  if (a.if_text() != nullptr && b.if_text() != nullptr) return a.text() == b.text();
  if (a.if_integer() && b.if_integer()) return a.if_integer() == b.if_integer();
  if (a.if_number() && b.if_number()) return a.if_number() == b.if_number();
  if (auto const x = as_list(a), y = as_list(b); x && y) return !first_difference_of(*x, *y);
  if (a.if_object() != nullptr && b.if_object() != nullptr && a.members().size() == b.members().size()) {
    return std::all_of(a.members().begin(), a.members().end(),
                       [&](member const& entry) { return same_setting(entry.content, b[entry.key]); });
  }
  return to_json(a) == to_json(b);
}

void compare_alike(object const& a, object const& b, std::string const& prefix, settings_comparison& result) {
  setting_map ours;
  setting_map theirs;
  flatten_settings(a, "", ours);
  flatten_settings(b, "", theirs);
  for (auto const& [key, entry] : theirs) ours.try_emplace(key, setting{entry.spelling, {}});
  for (auto const& [key, entry] : ours) {
    value const& other = theirs[key].content;
    if (same_setting(entry.content, other)) continue;
    auto const x = as_list(entry.content);
    auto const y = as_list(other);
    result.differences.push_back(
        {prefix + entry.spelling, entry.content, other, x && y ? first_difference_of(*x, *y) : std::nullopt});
  }
}

void compare_with_gguf(object const& config, object const& metadata, bool gguf_is_a, settings_comparison& result) {
  setting_map settings;
  flatten_settings(config, "", settings);
  std::string const scope = config["text_config"].is_null() ? "" : "text_config.";
  std::string const architecture = metadata["general.architecture"].text();
  for (member const& entry : names_table()["gguf"]["settings"].members()) {
    value const& stated = metadata[architecture + "." + entry.key];
    value const& converted = stated.is_null() ? names_table()["gguf"]["defaults"][entry.key] : stated;
    for (std::string const& name : entry.content.texts()) {
      auto const found = settings.find(scope + name);
      if (found == settings.end()) continue;
      auto const& [key, original] = found->second;
      // A GGUF holds F32.
      if (auto const x = original.if_number(), y = converted.if_number();
          x && y && std::abs(*x - *y) > (converted.if_integer() && original.if_integer() ? 0 : 1e-7 * std::abs(*x)))
        result.differences.push_back({key, gguf_is_a ? converted : original, gguf_is_a ? original : converted});
      break;
    }
  }
}

/// By prefix. The content of one that could not be read is null.
std::map<std::string, value> configs_of(checkpoint const& index, std::string const& component_prefix) {
  if (index.format == file_format::gguf) return {{"", index.metadata}};
  std::map<std::string, value> configs;
  for (settings_file const& file : index.settings) {
    if (file.name == "config.json" && file.is_expected) configs[file.prefix] = file.content;
  }
  if (configs.contains(component_prefix) && !component_prefix.empty()) return {{"", configs[component_prefix]}};
  return configs;
}

}  // namespace

settings_comparison compare_settings(checkpoint const& a, checkpoint const& b, std::string const& component_prefix) {
  std::map<std::string, value> ours = configs_of(a, component_prefix);
  std::map<std::string, value> theirs = configs_of(b, component_prefix);
  settings_comparison result{.differences = {}, .gaps = {}, .is_empty = ours.empty() && theirs.empty()};
  for (auto const& [prefix, config] : theirs) ours.try_emplace(prefix);
  bool const a_is_gguf = a.format == file_format::gguf;
  for (auto const& [prefix, config] : ours) {
    value const& other = theirs[prefix];
    if (config.if_object() == nullptr || other.if_object() == nullptr) {
      result.gaps.push_back(formatted("{} has no readable {}config.json", config.if_object() == nullptr ? "A" : "B",
                                      replace_all(prefix, ".", "/")));
    } else if (a_is_gguf == (b.format == file_format::gguf)) {
      compare_alike(config.members(), other.members(), prefix, result);
    } else {
      compare_with_gguf((a_is_gguf ? other : config).members(), (a_is_gguf ? config : other).members(), a_is_gguf,
                        result);
    }
  }
  std::ranges::stable_sort(result.differences, [](auto const& x, auto const& y) { return natural_less(x.key, y.key); });
  return result;
}

}  // namespace gpudiff
