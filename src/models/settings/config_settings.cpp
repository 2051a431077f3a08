#include "models/settings/config_settings.hpp"

#include <algorithm>
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "models/loaders/table.hpp"
#include "models/names.hpp"

namespace gpudiff {
namespace {

/// Gives a setting, and those inside it, other keys. One that is taken already, by another value, keeps its own.
void move_setting(setting_list& list, std::string const& from, std::vector<std::string> const& places) {
  std::map<std::string, setting> moving;
  for (auto entry = list.stated.lower_bound(from); entry != list.stated.end() && entry->first.starts_with(from);) {
    bool const is_inside = entry->first.size() == from.size() || entry->first[from.size()] == '.';
    auto const current = entry++;
    if (is_inside) moving.insert(list.stated.extract(current));
  }
  for (auto const& [key, entry] : moving) {
    for (std::string const& place : entry.content.is_null() ? std::vector<std::string>{} : places) {
      setting& there = list.stated[place + key.substr(from.size())];
      if (there.content.is_null()) there = entry;
      if (!same_setting(there.content, entry.content)) list.stated[key] = entry;
    }
  }
}

void respell_rope(setting_list& list) {
  std::vector<std::string> keys;
  for (auto const& [key, entry] : list.stated) {
    if (key.starts_with("rope_parameters.")) keys.push_back(key);
  }
  for (std::string const& key : keys) {
    if (key.ends_with(".type")) move_setting(list, key, {key.substr(0, key.rfind('.')) + ".rope_type"});
  }
  for (std::string const& key : keys) {
    std::string const group = key.substr(0, key.rfind('.'));
    list.implied.try_emplace(group + ".rope_type", "default");
    list.implied.try_emplace(group + ".original_max_position_embeddings", list.in_effect("max_position_embeddings"));
  }
  list.implied.try_emplace("rope_parameters.rope_type", "default");
}

/// `LABEL_0` and its like only count the labels, as the head's shape does.
void drop_unnamed_labels(setting_list& list) {
  std::erase_if(list.stated, [](auto const& entry) {
    return entry.first.starts_with("id2label.") &&
           entry.second.content.text() == "LABEL_" + entry.first.substr(entry.first.find('.') + 1);
  });
}

void imply_computed(setting_list& list, value const& entry) {
  for (auto const& [key, how] : entry["computed"].members()) {
    if (list.stated.contains(key) && (list.stated[key].content.is_null() || how["always"].is_true()))
      list.stated.erase(key);
    auto const is_default = [&](value const& input) {
      return same_setting(list.in_effect(input.text()).value_or(value{}), entry["defaults"][input.text()]);
    };
    if (!how["copies"].is_null()) list.implied[key] = list.in_effect(how["copies"].text());
    if (!std::ranges::all_of(how["follows"].items(), is_default)) list.implied[key].reset();
    // T5 ties whatever its file says, and takes the file's word for something else.
    if (how["copies"].text() == tie_key)
      list.stated.try_emplace(key, setting{key, list.implied[key].value_or(value{})});
  }
}

setting_list own_settings(typed_config const& config) {
  object own = config.stated.members();
  for (member const& part : config.entry["parts"].members()) own.erase(part.key);
  if (config.entry["was_flat"].is_true()) {
    typed_config const text = config.part("text_config");
    for (member const& entry : text.stated.members()) {
      if (entry.key != "model_type" && config.entry["defaults"][entry.key].is_null()) own.erase(entry.key);
    }
  }
  value const generation = loaders_entry("generation");
  for (member const& entry : generation.members()) {
    if (config.entry["defaults"][entry.key].is_null()) own.erase(entry.key);
  }
  setting_list list;
  list.add(own);
  value const general = loaders_entry("any config");
  for (value const* source : {&config.entry, &general, &names_table()["settings"]}) {
    for (auto const& [key, places] : (*source)["moves"].members()) {
      if (source == &config.entry || config.entry["defaults"][key].is_null()) move_setting(list, key, places.texts());
    }
    for (auto const& [key, content] : (*source)["defaults"].members()) list.implied.try_emplace(key, content);
  }
  respell_rope(list);
  drop_unnamed_labels(list);
  imply_computed(list, config.entry);
  if (!config.entry.is_null()) list.stated[tie_key] = {tie_key, config.ties_embeddings()};
  return list;
}

}  // namespace

setting_list settings_of(typed_config const& config) {
  setting_list list = own_settings(config);
  for (member const& named : config.entry["parts"].members()) {
    std::string const start = named.key + ".";
    typed_config const part = config.part(named.key);
    if (part.stated.if_object() == nullptr) {
      list.unknown_parts.push_back(start);
      continue;
    }
    setting_list inner = settings_of(part);
    inner.stated["model_type"] = {"model_type", part.type};
    // The whole model's word on ties is the one that counts.
    if (list.stated[tie_key].content.is_true() || config.entry["tied"].text().size() == 9) inner.stated.erase(tie_key);
    for (auto const& [key, entry] : inner.stated) list.stated[start + key] = {start + entry.spelling, entry.content};
    for (auto const& [key, content] : inner.implied) list.implied[start + key] = content;
    for (std::string const& unknown : inner.unknown_parts) list.unknown_parts.push_back(start + unknown);
  }
  for (value const& key : config.entry["unknown"].items()) list.implied[key.text()].reset();
  return list;
}

setting_list generation_settings_of(value const& content, bool is_own_file) {
  value const defaults = loaders_entry("generation");
  value const of_class = is_own_file ? value{} : typed_config{content}.entry["defaults"];
  setting_list list;
  list.add(content.members());
  std::erase_if(list.stated, [&](auto const& entry) {
    return entry.second.content.is_null() || !of_class[entry.first].is_null() ||
           (!is_own_file && defaults.members().find(entry.first) == nullptr);
  });
  for (auto const& [key, fallback] : defaults.members()) list.implied.emplace(key, fallback);
  return list;
}

}  // namespace gpudiff
