#include "catalog/catalog.hpp"

#include <algorithm>

#include "core/json.hpp"

namespace gpudiff {
namespace {

constexpr std::string_view builtin_settings =
#include "embedded/catalog.inc"
    ;
constexpr std::string_view builtin_blocks =
#include "embedded/key_tables.inc"
    ;

object merged(value const& builtin, value const& added, char const* section) {
  object all = builtin[section].members();
  for (member const& entry : added[section].members()) all.set(entry.key, entry.content);
  return all;
}

std::string text_or(value const& given, std::string const& fallback) {
  return given.if_text() != nullptr ? given.text() : fallback;
}

component make_component(member const& entry, catalog_additions const& additions, key_blocks& blocks) {
  value const& given = entry.content;
  component made{entry.key,
                 text_or(given["class"], entry.key),
                 given["prefix"].text(),
                 text_or(given["usual_prefix"], given["prefix"].text()),
                 given["average_of"].text(),
                 {}};
  std::string const table = text_or(given["table"], entry.key);
  bool const is_derived = !made.average_of.empty() && !additions.tables.contains(table);
  auto const own = additions.tables.find(is_derived ? made.average_of : table);
  made.keys = own != additions.tables.end() ? own->second : blocks.expand({is_derived ? made.average_of : table});
  if (is_derived) {
    for (table_key& key : made.keys) std::erase(key.name, '.');
  }
  return made;
}

architecture make_architecture(member const& entry, object const& extras) {
  value const& given = entry.content;
  architecture made{entry.key, given["classes"].texts(), given["bare"].is_true(), extras["always"].texts(),
                    given["prefers"].texts()};
  if (made.classes.empty()) made.classes = {entry.key};
  for (std::string const& pattern : extras[given["extras"].text()].texts()) made.extras.push_back(pattern);
  return made;
}

}  // namespace

component const* catalog::find(std::string_view name) const {
  auto const found = std::ranges::find_if(components, [&](component const& c) { return c.name == name; });
  return found != components.end() ? &*found : nullptr;
}

catalog make_catalog(catalog_additions const& additions) {
  value const builtin = parse_relaxed_json(std::string{builtin_settings});
  object components = merged(builtin, additions.settings, "components");
  object architectures = merged(builtin, additions.settings, "architectures");
  for (auto const& table : additions.tables) {
    auto const uses_it = [&](member const& entry) { return text_or(entry.content["table"], entry.key) == table.first; };
    if (std::ranges::any_of(components, uses_it)) continue;
    components.set(table.first, object{});
    if (architectures.find(table.first) == nullptr) architectures.add(table.first, object{{"bare", true}});
  }

  catalog made{{}, {}, merged(builtin, additions.settings, "classes"), additions.settings["families"].items()};
  made.families.insert(made.families.end(), builtin["families"].items().begin(), builtin["families"].items().end());
  key_blocks blocks{builtin_blocks};
  for (member const& entry : components) made.components.push_back(make_component(entry, additions, blocks));
  object const extras = merged(builtin, additions.settings, "extras");
  for (member const& entry : architectures) made.architectures.push_back(make_architecture(entry, extras));
  return made;
}

std::shared_ptr<catalog const> builtin_catalog() {
  static auto const shared = std::make_shared<catalog const>(make_catalog({}));
  return shared;
}

}  // namespace gpudiff
