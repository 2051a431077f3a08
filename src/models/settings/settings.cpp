#include "models/settings/settings.hpp"

#include <algorithm>
#include <set>
#include "core/json.hpp"
#include "core/text.hpp"
#include "models/names.hpp"

namespace gpudiff {
namespace {

/// A pattern is tried on the whole key, and on what follows each of its dots.
bool is_in_settings_list(char const* list, std::string const& key) {
  std::vector<std::string> const patterns = names_table()["settings"][list].texts();
  for (std::size_t start = 0;; ++start) {
    if (any_glob_matches(patterns, key.substr(start))) return true;
    if ((start = key.find('.', start)) == std::string::npos) return false;
  }
}

std::optional<lazy_array> as_list(value const& content) {
  if (content.if_lazy() != nullptr) return *content.if_lazy();
  if (content.if_array() == nullptr) return std::nullopt;
  return lazy_array{content.items().size(), [&content](std::size_t i) { return content.items()[i]; }};
}

std::optional<std::size_t> first_difference_of(lazy_array const& a, lazy_array const& b) {
  std::size_t i = 0;
  while (i < a.size && i < b.size && same_setting(a.item(i), b.item(i))) ++i;
  return i == a.size && i == b.size ? std::nullopt : std::optional{i};
}

/// One token may be written as a list of one.
value const& unlisted(std::string const& key, value const& content) {
  return key.ends_with("_token_id") && content.items().size() == 1 ? content.items()[0] : content;
}

/// transformers writes a number that JSON lacks as {"__float__": "Infinity"}.
value const& untagged(value const& content) { return content["__float__"].is_null() ? content : content["__float__"]; }

}  // namespace

bool same_setting(value const& a, value const& b) {
  if (&untagged(a) != &a || &untagged(b) != &b) return same_setting(untagged(a), untagged(b));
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

void setting_list::add(object const& members, std::string const& prefix) {
  for (auto const& [name, content] : members) {
    std::string const key = prefix + name;
    if (is_in_settings_list("no_setting", key) || (content.if_text() != nullptr && is_in_settings_list("places", key)))
      continue;
    if (object const* const inner = untagged(content).if_object()) {
      add(*inner, key + ".");
    } else {
      stated[key] = {key, untagged(content)};
    }
  }
}

std::optional<value> setting_list::in_effect(std::string const& key) const {
  if (auto const found = stated.find(key); found != stated.end()) return found->second.content;
  if (auto const found = implied.find(key); found != implied.end()) return found->second;
  auto const holds_it = [&](std::string const& start) { return key.starts_with(start); };
  return std::ranges::any_of(unknown_parts, holds_it) ? std::nullopt : std::optional{value{}};
}

void settings_comparison::compare_one(std::string const& key, value const& a, value const& b) {
  if (same_setting(unlisted(key, a), unlisted(key, b))) return;
  auto const x = as_list(a);
  auto const y = as_list(b);
  differences.push_back(
      {key, a, b, x && y ? first_difference_of(*x, *y) : std::nullopt, !is_in_settings_list("harmless", key)});
}

void settings_comparison::compare(setting_list const& a, setting_list const& b, std::string const& prefix) {
  std::map<std::string, setting> either = a.stated;
  either.insert(b.stated.begin(), b.stated.end());
  for (auto const& [key, entry] : either) {
    std::optional<value> const ours = a.in_effect(key);
    std::optional<value> const theirs = b.in_effect(key);
    if (ours && theirs) {
      std::size_t const before = differences.size();
      compare_one(prefix + entry.spelling, *ours, *theirs);
      if (differences.size() == before) continue;
      if (!a.stated.contains(key)) differences.back().a = {};
      if (!b.stated.contains(key)) differences.back().b = {};
    } else if (!entry.content.is_null() && !is_in_settings_list("harmless", key)) {
      undecided.push_back(prefix + entry.spelling);
    }
  }
}

void settings_comparison::compare_shared(setting_list const& a, setting_list const& b, std::string const& prefix) {
  for (auto const& [key, ours] : a.stated) {
    auto const theirs = b.stated.find(key);
    if (theirs != b.stated.end() && !ours.content.is_null() && !theirs->second.content.is_null())
      compare_one(prefix + ours.spelling, ours.content, theirs->second.content);
  }
}

}  // namespace gpudiff
