#include "models/settings/compare.hpp"

#include <algorithm>
#include <cmath>
#include "core/json.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "io/paths.hpp"
#include "models/names.hpp"
#include "models/settings/config_settings.hpp"
#include "models/settings/tokenizer.hpp"

namespace gpudiff {
namespace {

void compare_with_gguf(value const& config, object const& metadata, bool gguf_is_a, settings_comparison& result) {
  setting_list const settings = settings_of(typed_config{config});
  std::string const scope = config["text_config"].is_null() ? "" : "text_config.";
  std::string const architecture = metadata["general.architecture"].text();
  for (member const& entry : names_table()["gguf"]["settings"].members()) {
    value const& stated = metadata[architecture + "." + entry.key];
    value const& converted = stated.is_null() ? names_table()["gguf"]["defaults"][entry.key] : stated;
    for (std::string const& name : entry.content.texts()) {
      auto const found = settings.stated.find(scope + name);
      if (found == settings.stated.end()) continue;
      auto const& [key, original] = found->second;
      // A GGUF holds F32. Converters often give it a context length of their own choice.
      if (auto const x = original.if_number(), y = converted.if_number();
          x && y && std::abs(*x - *y) > (converted.if_integer() && original.if_integer() ? 0 : 1e-7 * std::abs(*x))) {
        result.differences.push_back({key, gguf_is_a ? converted : original, gguf_is_a ? original : converted,
                                      std::nullopt, entry.key != "context_length"});
      }
      break;
    }
  }
}

setting_list as_stated(value const& content) {
  setting_list list;
  list.add(content.members());
  return list;
}

/// A sentence-transformers pooling once had a switch for each mode.
setting_list settings_of_module(value const& content) {
  setting_list list = as_stated(content);
  std::vector<std::string> modes = content["pooling_mode"].texts();
  if (content["pooling_mode"].if_text() != nullptr) modes = {content["pooling_mode"].text()};
  for (auto const& [key, mode] : names_table()["settings"]["pooling_modes"].members()) {
    if (content[key].is_true() && content["pooling_mode"].is_null()) modes.push_back(mode.text());
    list.stated.erase(key);
  }
  if (!modes.empty()) list.stated["pooling_mode"] = {"pooling_mode", join(modes, ", ")};
  return list;
}

void compare_configs(value const& a, value const& b, std::string const& prefix, settings_comparison& result) {
  if (to_json(a) == to_json(b)) return;
  typed_config const ours{a};
  typed_config const theirs{b};
  auto const library = [](typed_config const& config) {
    return std::pair{config.type.empty(), config.type.starts_with("diffusers.")};
  };
  if (library(ours) != library(theirs)) return result.compare_shared(settings_of(ours), settings_of(theirs), prefix);
  result.compare(settings_of(ours), settings_of(theirs), prefix);
}

/// By prefix. The content of one that could not be read is null.
std::map<std::string, value> configs_of(checkpoint const& index, std::string const& component_prefix) {
  if (index.format == file_format::gguf) return {{"", index.metadata}};
  std::map<std::string, value> configs;
  for (settings_file const& file : index.settings) {
    bool const is_module = !file.prefix.empty() && index.has_modules && file.content["model_type"].is_null();
    if (file.name == "config.json" && file.is_expected && !is_module) configs[file.prefix] = file.content;
  }
  if (configs.contains(component_prefix) && !component_prefix.empty()) return {{"", configs[component_prefix]}};
  return configs;
}

void compare_main_configs(checkpoint const& a, checkpoint const& b, std::string const& component_prefix,
                          settings_comparison& result) {
  std::map<std::string, value> ours = configs_of(a, component_prefix);
  std::map<std::string, value> theirs = configs_of(b, component_prefix);
  result.is_empty = ours.empty() && theirs.empty();
  bool const a_is_gguf = a.format == file_format::gguf;
  std::map<std::string, value> either = ours;
  either.insert(theirs.begin(), theirs.end());
  for (auto const& [prefix, unused] : either) {
    bool const both_have_one = ours.contains(prefix) && theirs.contains(prefix);
    value const& config = ours[prefix];
    value const& other = theirs[prefix];
    if (config.is_null() || other.is_null()) {
      std::string const name = replace_all(prefix, ".", "/") + "config.json";
      result.gaps.push_back(formatted("{} has no readable {}", config.is_null() ? "A" : "B", name));
      auto const state = [](value const& content) { return content.is_null() ? "unreadable" : "readable"; };
      if (both_have_one) result.compare_one(name, state(config), state(other));
    } else if (a_is_gguf != (b.format == file_format::gguf)) {
      compare_with_gguf(a_is_gguf ? other : config, (a_is_gguf ? config : other).members(), a_is_gguf, result);
    } else if (a_is_gguf) {
      result.compare(as_stated(config), as_stated(other), prefix);
    } else {
      compare_configs(config, other, prefix, result);
    }
  }
}

/// A model that holds its head apart computes the same, tied or not, if the tensors agree.
void excuse_untied_head(checkpoint const& a, checkpoint const& b, settings_comparison& result) {
  for (setting_difference& entry : result.differences) {
    if (entry.key == tie_key && std::ranges::any_of((entry.a.is_true() ? b : a).tensors, is_head, &tensor::name))
      entry.changes_output = false;
  }
}

value json_in(side_file const& file) {
  return with_context(file.where.data->origin(), [&] { return parse_python_json(file.text()); });
}

void compare_generation(settings_source const& a, settings_source const& b, settings_comparison& result) {
  side_file const* const ours = find_side_file(a.files, "generation_config.json");
  side_file const* const theirs = find_side_file(b.files, "generation_config.json");
  if (ours != nullptr && theirs != nullptr && ours->digest() == theirs->digest()) return;
  auto const read = [](side_file const* file, checkpoint const& index) {
    return generation_settings_of(file != nullptr ? json_in(*file) : index.settings_in("config.json"), file != nullptr);
  };
  bool const are_alike = (ours == nullptr) == (theirs == nullptr) && !a.index.settings_in("config.json").is_null() &&
                         !b.index.settings_in("config.json").is_null();
  if (are_alike) return result.compare(read(ours, a.index), read(theirs, b.index), "generation.");
  result.compare_shared(read(ours, a.index), read(theirs, b.index), "generation.");
}

void compare_side_file(std::string const& name, value const& a, value const& b, settings_comparison& result) {
  std::string const prefix = name + ":";
  if (name == "modules.json") {
    auto const kinds = [](value const& modules) {
      return vector_from<value>(modules.items(),
                                [](value const& one) { return split(one["type"].text(), '.').back(); });
    };
    result.compare_one(name, kinds(a), kinds(b));
  } else if (file_name_of(name) == "scheduler_config.json") {
    compare_configs(a, b, prefix, result);
  } else {
    auto const read = [&](value const& content) {
      setting_list list = settings_of_module(content);
      // A pipeline's index names classes, which change with the libraries. A prompt that is left out is empty.
      std::erase_if(list.stated, [&](auto const& entry) {
        return name.ends_with("model_index.json") && entry.second.content.if_array() != nullptr;
      });
      for (value const* side : {&a, &b}) {
        for (member const& prompt : (*side)["prompts"].members())
          list.stated.try_emplace("prompts." + prompt.key, setting{"prompts." + prompt.key, ""});
      }
      if (name == "config_sentence_transformers.json" && content["default_prompt_name"].is_null())
        list.stated["default_prompt_name"] = {"default_prompt_name", ""};
      return list;
    };
    result.compare_shared(read(a), read(b), prefix);
  }
}

/// By folder.
std::map<std::string, std::vector<side_file>> tokenizers_among(std::vector<side_file> const& files) {
  std::map<std::string, std::vector<side_file>> found;
  for (side_file const& file : files) {
    if (belongs_to_tokenizer(file.name))
      found[parent_of(replace_all(file.name, "additional_chat_templates/", ""))].push_back(file);
  }
  return found;
}

/// Files that differ and cannot be read are a difference.
template <typename Compare>
void compare_readable(std::string const& key, settings_comparison& result, Compare const& compare) {
  try {
    compare();
  } catch (error const& cause) {
    if (cause.code() != errc::corrupt_file && cause.code() != errc::unsupported) throw;
    result.problems.emplace_back(cause.what());
    result.differences.push_back({key, {}, {}});
  }
}

/// sentence-transformers kept the longest text in a file of its own, and now keeps it in the tokenizer's.
void compare_longest_texts(settings_source const& a, settings_source const& b, settings_comparison& result) {
  auto const stated = [](settings_source const& source, char const* name, char const* key) {
    side_file const* const file = find_side_file(source.files, name);
    return file != nullptr ? json_in(*file)[key] : value{};
  };
  std::array const own{stated(a, "sentence_bert_config.json", "max_seq_length"),
                       stated(b, "sentence_bert_config.json", "max_seq_length")};
  if (!a.index.has_modules || !b.index.has_modules || own[0].is_null() == own[1].is_null()) return;
  std::erase_if(result.differences,
                [](setting_difference const& one) { return one.key == "tokenizer.model_max_length"; });
  auto const in_effect = [&](value const& length, settings_source const& source) {
    return length.is_null() ? stated(source, "tokenizer_config.json", "model_max_length") : length;
  };
  result.compare_one("sentence_bert_config.json:max_seq_length", in_effect(own[0], a), in_effect(own[1], b));
}

void compare_side_files(settings_source const& a, settings_source const& b, settings_comparison& result) {
  compare_readable("generation_config.json", result, [&] { compare_generation(a, b, result); });
  for (side_file const& file : a.files) {
    side_file const* const twin = find_side_file(b.files, file.name);
    bool const is_main_config = file_name_of(file.name) == "config.json" && !a.index.has_modules;
    if (twin == nullptr || belongs_to_tokenizer(file.name) || file.name == "generation_config.json" || is_main_config ||
        twin->digest() == file.digest())
      continue;
    compare_readable(file.name, result, [&] {
      if (value const ours = json_in(file); file_name_of(file.name) != "config.json" || ours["model_type"].is_null())
        compare_side_file(file.name, ours, json_in(*twin), result);
    });
  }
  auto theirs = tokenizers_among(b.files);
  for (auto const& ours : tokenizers_among(a.files)) {
    std::string const key = ours.first.empty() ? "tokenizer" : ours.first;
    if (theirs.contains(ours.first))
      compare_readable(key, result, [&] { compare_tokenizers(ours.second, theirs[ours.first], key + ".", result); });
  }
  if (result.problems.empty() && a.index.has_modules)
    compare_readable("sentence_bert_config.json", result, [&] { compare_longest_texts(a, b, result); });
}

}  // namespace

bool holds_settings(std::string const& name) {
  return belongs_to_tokenizer(name) || name.ends_with("/config.json") ||
         any_glob_matches(names_table()["settings"]["files"].texts(), file_name_of(name));
}

settings_comparison compare_settings(settings_source const& a, settings_source const& b,
                                     std::string const& component_prefix) {
  settings_comparison result;
  compare_main_configs(a.index, b.index, component_prefix, result);
  excuse_untied_head(a.index, b.index, result);
  bool const a_is_gguf = a.index.format == file_format::gguf;
  if (a_is_gguf != (b.index.format == file_format::gguf)) {
    std::vector<side_file> const files = tokenizers_among((a_is_gguf ? b : a).files)[""];
    compare_readable("tokenizer", result, [&] {
      if (!files.empty()) compare_tokenizer_with_gguf(files, (a_is_gguf ? a : b).index.metadata, a_is_gguf, result);
    });
  } else if (!a_is_gguf && component_prefix.empty()) {
    compare_side_files(a, b, result);
  }
  std::ranges::stable_sort(result.differences, natural_less, &setting_difference::key);
  return result;
}

}  // namespace gpudiff
