#include "models/loaders/live_pairing.hpp"

#include <algorithm>
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "formats/folders/settings.hpp"
#include "models/loaders/conversion.hpp"
#include "models/loaders/placed_tensors.hpp"
#include "models/pairing_rules.hpp"
#include "models/roles.hpp"

namespace gpudiff {
namespace {

std::shared_ptr<loader const> loader_for(live_pairing::input const& input, std::string const& prefix) {
  value const& config = input.index.settings_in("config.json", prefix);
  if (config.is_null() || is_saved_by_peft(input.index) || input.index.format == file_format::gguf) return nullptr;
  std::vector<std::string> names;
  for (tensor const* entry : input.selected) {
    if (entry->name.starts_with(prefix)) names.push_back(entry->name.substr(prefix.size()));
  }
  std::optional<loader> found = loader::of(config, names);
  return found ? std::make_shared<loader const>(std::move(*found)) : nullptr;
}

}  // namespace

bool live_pairing::side::holds(tensor const& entry) const {
  auto const starts = [&](std::string const& start) { return entry.name.starts_with(start); };
  return rules && starts(prefix) && std::ranges::none_of(inner_prefixes, starts);
}

live_place live_pairing::side::place_of(tensor const& entry) const {
  return is_strict ? rules->place_of(own_name(entry)) : rules->loose_place_of(own_name(entry));
}

std::vector<live_pairing::sides> const& live_pairing::parts() {
  if (parts_) return *parts_;
  std::set<std::string> prefixes;
  for (input const& one : inputs_) {
    for (settings_file const& file : one.index.settings) prefixes.insert(file.prefix);
  }
  std::vector<sides> found;
  for (std::string const& prefix : prefixes) {
    std::vector<std::string> inner{prefixes.begin(), prefixes.end()};
    std::erase_if(inner, [&](std::string const& other) { return other == prefix || !other.starts_with(prefix); });
    std::array const own{loader_for(inputs_[0], prefix), loader_for(inputs_[1], prefix)};
    auto const side_of = [&](bool is_a) {
      checkpoint const& index = inputs_[is_a].index;
      // A config of a model that the table lacks says that the other side's loader is not this one's.
      bool const borrows =
          index.format != file_format::gguf && index.settings_in("config.json", prefix)["model_type"].is_null();
      return side{own[is_a] || !borrows ? own[is_a] : own[!is_a], is_a, own[is_a] && is_saved_for_loader(index), prefix,
                  inner};
    };
    if (own[0] || own[1]) found.push_back({side_of(false), side_of(true)});
  }
  return parts_.emplace(std::move(found));
}

std::vector<tensor const*> live_pairing::unpaired_in(side const& one) const {
  std::vector<tensor const*> found = result_.only_in(one.is_a);
  std::erase_if(found, [&](tensor const* entry) { return !one.holds(*entry); });
  return found;
}

void live_pairing::find_missed() {
  if (!has_unpaired()) return;
  for (sides const& part : parts()) {
    for (side const& one : {part[1], part[0]}) {
      for (tensor const* entry : one.is_strict ? unpaired_in(one) : std::vector<tensor const*>{}) {
        if (one.rules->misses(one.own_name(*entry)))
          result_.missed.push_back({entry, one.is_a, one.rules->class_name()});
      }
    }
  }
}

void live_pairing::find_unloadable() {
  if (!has_unpaired()) return;
  for (sides const& part : parts()) {
    for (side const& one : part) {
      for (tensor const* entry : one.is_strict ? unpaired_in(one) : std::vector<tensor const*>{}) {
        if (!one.rules->loads(one.own_name(*entry))) result_.unloadable.insert(entry);
      }
    }
  }
}

void live_pairing::pair_live_names() {
  if (!has_unpaired() && std::ranges::all_of(result_.pairs, &tensor_pair::same_shape)) return;
  for (sides const& part : parts()) {
    turn_equal_names(part);
    pair_leftovers(part);
  }
}

void live_pairing::pair_leftovers(sides const& part) {
  auto const placed = [&](side const& one) {
    placed_tensors found{one.rules.get(), one.prefix};
    for (tensor const* entry : unpaired_in(one)) found.add(*entry, one.place_of(*entry));
    return found;
  };
  if (part[0].rules && part[1].rules) pair_placed(result_, placed(part[1]), placed(part[0]));
}

/// Some loaders take a tensor either way round, under one name.
void live_pairing::turn_equal_names(sides const& part) {
  for (tensor_pair& pair : result_.pairs) {
    if (pair.same_shape() || !part[0].holds(*pair.b) || !part[1].holds(*pair.a)) continue;
    live_place const place = part[0].rules->place_of(part[0].own_name(*pair.b));
    if (place.conversion == nullptr || !place.conversion->steps()[0]["check_dims"].is_true()) continue;
    std::vector<tensor> views = convert_as_loader({{pair.b}}, place, part[0].rules->config(), {&pair.a, 1});
    if (views.size() != 1 || views[0].dims != pair.a->dims) continue;
    views[0].name = pair.b->name;
    pair.b = result_.keep(std::move(views[0]));
    result_.note("loader_conversion", pair.a->name);
  }
}

void live_pairing::pair_ties() {
  if (!has_unpaired()) return;
  for (sides const& part : parts()) {
    pair_ties_of(part[1], part[0]);
    pair_ties_of(part[0], part[1]);
  }
}

void live_pairing::pair_ties_of(side const& having, side const& lacking) {
  std::vector<tensor const*> const lone = unpaired_in(having);
  if (lone.empty() || !lacking.rules) return;
  std::map<std::string, tensor const*> present;
  for (tensor const* entry : inputs_[lacking.is_a].selected) {
    if (!lacking.holds(*entry)) continue;
    if (live_place const place = lacking.place_of(*entry); place.conversion == nullptr)
      present.emplace(place.names[0], entry);
  }
  std::vector<std::string> const wanted = vector_from(lone, [&](tensor const* entry) {
    return lacking.rules->loose_place_of(having.place_of(*entry).names[0]).names[0];
  });
  std::set<std::string> names{wanted.begin(), wanted.end()};
  for (auto const& [name, entry] : present) names.insert(name);
  std::map<std::string, std::size_t> const groups = lacking.rules->tied_groups(names);
  std::map<std::size_t, tensor const*> stored_for_group;
  for (auto const& [name, group] : groups) {
    if (present.contains(name)) stored_for_group.emplace(group, present.at(name));
  }
  for (std::size_t i = 0; i < lone.size(); ++i) {
    auto const group = groups.find(wanted[i]);
    if (group != groups.end() && !present.contains(wanted[i]) && stored_for_group.contains(group->second))
      pair_tied(result_, *lone[i], *stored_for_group.at(group->second), having.is_a);
  }
}

void live_pairing::set_aside_ignored() {
  auto const is_dropped = [](side const& one, tensor const& entry) {
    return one.holds(entry) && one.rules->ignores(one.own_name(entry));
  };
  for (tensor_pair& pair : result_.pairs) {
    bool const has_config = !inputs_[0].index.settings.empty() || !inputs_[1].index.settings.empty();
    pair.is_ignored = has_config && !is_learned(*pair.a) && std::ranges::any_of(parts(), [&](sides const& part) {
                        return is_dropped(part[1], *pair.a) && is_dropped(part[0], *pair.b);
                      });
  }
  if (!has_unpaired()) return;
  for (sides const& part : parts()) {
    for (side const& one : {part[1], part[0]}) {
      std::erase_if(result_.only_in(one.is_a), [&](tensor const* entry) {
        // What the other side's loader has no use for may be much of a model that has no config.
        if (!is_dropped(one, *entry) || (!one.is_strict && is_learned(*entry))) return false;
        result_.ignored.push_back({entry, one.is_a, one.rules->class_name()});
        result_.note("ignored_by_loader", entry->name);
        return true;
      });
    }
  }
}

bool live_pairing::has_untied_head(bool is_a) const {
  typed_config const config{inputs_[is_a].index.settings_in("config.json")};
  return config.entry.is_null() ? config.stated[tie_key].if_flag() != nullptr && !config.stated[tie_key].is_true()
                                : !config.ties_embeddings();
}

}  // namespace gpudiff
