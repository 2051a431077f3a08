#include "models/loaders/config.hpp"

#include "core/ranges.hpp"
#include "models/loaders/table.hpp"

namespace gpudiff {
namespace {

std::string type_named_in(value const& config) {
  if (!config["_class_name"].text().empty()) return "diffusers." + config["_class_name"].text();
  return config["model_type"].text();
}

/// Older releases kept the text model's settings at the top.
value text_settings_among(typed_config const& whole, value const& text_entry) {
  object found;
  for (auto const& [key, content] : whole.stated.members()) {
    bool const is_own = whole.entry["defaults"].members().find(key) != nullptr ||
                        whole.entry["parts"].members().find(key) != nullptr || key == "model_type";
    if (!is_own || text_entry["defaults"].members().find(key) != nullptr) found.add(key, content);
  }
  return found;
}

/// 0 if the config has no word of it, 1 for false and 2 for true.
std::size_t word_on_ties(value const& config) {
  if (config[tie_key].if_flag() == nullptr) return 0;
  return config[tie_key].is_true() ? 2 : 1;
}

}  // namespace

typed_config::typed_config(value const& content) : typed_config{content, type_named_in(content)} {}

typed_config::typed_config(value content, std::string type_name)
    : stated{std::move(content)}, type{std::move(type_name)}, entry{loaders_entry("config " + type)} {}

typed_config typed_config::part(std::string const& key) const {
  if (key.empty()) return *this;
  if (std::size_t const dot = key.find('.'); dot != std::string::npos)
    return part(key.substr(0, dot)).part(key.substr(dot + 1));
  std::string const& usual = entry["parts"][key].text();
  std::string const named = type_named_in(stated[key]);
  bool const is_open = usual.empty() || contains(entry["open_parts"].texts(), key);
  typed_config found{stated[key], is_open && !named.empty() ? named : usual};
  if (found.stated.is_null() && key == "text_config" && entry["was_flat"].is_true())
    found.stated = text_settings_among(*this, found.entry);
  return found;
}

value const& typed_config::setting(std::string const& key) const {
  array const& places = entry["moves"][key].items();
  std::string const& own_name = places.empty() ? key : places[0].text();
  if (!stated[key].is_null()) return stated[key];
  return stated[own_name].is_null() ? entry["defaults"][own_name] : stated[own_name];
}

std::optional<std::uint64_t> typed_config::sure_count(std::string const& key) const {
  if (entry["computed"][key]["always"].is_true()) return std::nullopt;
  // Under an older name, which the class moves here.
  for (auto const& [old_name, places] : entry["moves"].members()) {
    if (stated[old_name].if_count() && contains(places.texts(), key)) return stated[old_name].if_count();
  }
  return stated[key].is_null() && !entry["computed"][key].is_null() ? std::nullopt : setting(key).if_count();
}

bool typed_config::ties_embeddings() const {
  std::string const& outcomes = entry["tied"].text();
  std::size_t const own = word_on_ties(stated);
  if (outcomes.size() != 9) return outcomes.empty() ? own == 2 : outcomes[own] == '1';
  typed_config const text = part("text_config");
  std::size_t const inner = word_on_ties(text.stated);
  return outcomes[3 * own + (inner == 0 && text.ties_embeddings() ? 2 : inner)] == '1';
}

}  // namespace gpudiff
