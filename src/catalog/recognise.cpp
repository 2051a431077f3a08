#include "catalog/recognise.hpp"

#include <algorithm>
#include <unordered_map>

#include "core/ranges.hpp"
#include "core/text.hpp"

namespace gpudiff {
namespace {

using tensors_by_name = std::unordered_map<std::string_view, tensor const*>;

/// Gives up once half of the keys are missing: most components are nowhere near most models.
std::optional<component_match> match(tensors_by_name const& tensors, component const& kind, std::string const& prefix) {
  component_match found{&kind, prefix, {}, {}};
  for (table_key const& key : kind.keys) {
    std::string name = prefix + key.name;
    auto const entry = tensors.find(name);
    if (entry != tensors.end() && key.fits(entry->second->dims)) {
      found.tensors.push_back(entry->second);
    } else if (!is_position_ids(key.name)) {
      found.missing.push_back(std::move(name));
      if (2 * found.missing.size() > kind.keys.size()) return std::nullopt;
    }
  }
  if (found.tensors.empty()) return std::nullopt;
  sort_naturally(found.missing);
  return found;
}

std::vector<component_match> match_all(checkpoint const& index, catalog const& tables,
                                       std::string_view only_class = {}) {
  tensors_by_name tensors(index.tensors.size());  // Tens of thousands of keys are looked up.
  for (tensor const& entry : index.tensors) tensors.emplace(entry.name, &entry);
  std::vector<component_match> matches;
  for (component const& kind : tables.components) {
    if (!only_class.empty() && kind.class_name != only_class) continue;
    if (auto found = match(tensors, kind, kind.prefix)) matches.push_back(std::move(*found));
    if (auto found = kind.prefix.empty() ? std::nullopt : match(tensors, kind, ""))
      matches.push_back(std::move(*found));
  }
  std::ranges::stable_sort(matches, [](auto const& a, auto const& b) { return a.missing.size() < b.missing.size(); });
  return matches;
}

/// The complete components that an architecture would take, leaving out classes that have none.
std::vector<component_match const*> parts_for(architecture const& wanted, std::vector<component_match> const& matches) {
  std::vector<component_match const*> parts;
  for (std::string const& class_name : wanted.classes) {
    auto const found = std::ranges::find_if(matches, [&](component_match const& m) {
      return m.missing.empty() && m.kind->class_name == class_name && m.prefix == (wanted.bare ? "" : m.kind->prefix);
    });
    if (found != matches.end()) parts.push_back(&*found);
  }
  return parts;
}

std::size_t keys_of(std::vector<component_match const*> const& parts) {
  std::size_t keys = 0;
  for (component_match const* part : parts) keys += part->kind->keys.size();
  return keys;
}

architecture const* choose_verdict(catalog const& tables, std::vector<component_match> const& matches) {
  architecture const* best = nullptr;
  std::pair<bool, std::size_t> best_rank{false, 0};
  for (architecture const& candidate : tables.architectures) {
    auto const parts = parts_for(candidate, matches);
    std::pair const rank{!candidate.is_broken(), keys_of(parts)};
    if (parts.size() == candidate.classes.size() && rank > best_rank) {
      best = &candidate;
      best_rank = rank;
    }
  }
  return best;
}

/// The architecture of several components that explains the most keys with the fewest classes.
architecture const* choose_intended(recognition const& found) {
  architecture const* best = nullptr;
  std::size_t most_keys = 0;
  for (architecture const& candidate : found.tables->architectures) {
    std::size_t keys = 0;
    for (auto const* list : {&found.components, &found.damaged}) {
      for (component_match const& m : *list) {
        bool const is_wanted = contains(candidate.classes, m.kind->class_name);
        keys += is_wanted && m.prefix == m.kind->prefix ? m.tensors.size() : 0;
      }
    }
    if (candidate.classes.size() < 2 || keys == 0 || keys < most_keys) continue;
    if (keys > most_keys || candidate.classes.size() < best->classes.size()) best = &candidate;
    most_keys = keys;
  }
  return best != found.verdict ? best : nullptr;
}

/// Adds the match's tensors to `claimed`, unless most are there already.
bool claim(component_match const& found, std::unordered_set<tensor const*>& claimed) {
  auto const taken = std::ranges::count_if(found.tensors, [&](tensor const* t) { return claimed.contains(t); });
  if (2 * static_cast<std::size_t>(taken) > found.tensors.size()) return false;
  claimed.insert(found.tensors.begin(), found.tensors.end());
  return true;
}

}  // namespace

component_match const* recognition::find(std::string_view class_name) const {
  auto const found =
      std::ranges::find_if(components, [&](component_match const& m) { return m.kind->class_name == class_name; });
  return found != components.end() ? &*found : nullptr;
}

bool recognition::belongs(tensor const& entry) const {
  return needed.contains(&entry) || (verdict != nullptr && any_glob_matches(verdict->extras, entry.name));
}

bool recognition::is_unknown(tensor const& entry) const {
  return !recognised.contains(&entry) && !belongs(entry) && !is_moving_average(entry.name);
}

std::vector<near_miss> recognition::near_misses() const {
  std::vector<near_miss> misses;
  for (component_match const& m : damaged) {
    misses.push_back({m.kind->name,
                      formatted("Missing required keys ({} of {})", m.missing.size(), m.kind->keys.size()), m.missing});
  }
  if (intended == nullptr ||
      (verdict != nullptr && !verdict->is_broken() && damaged.empty() && components.size() == components_of_verdict))
    return misses;
  std::vector<std::string> absent = intended->classes;
  std::erase_if(absent, [&](std::string const& class_name) { return find(class_name) != nullptr; });
  if (!absent.empty()) misses.push_back({intended->name, "Missing required classes", absent});
  return misses;
}

recognition recognise(checkpoint const& index, std::shared_ptr<catalog const> tables) {
  std::vector<component_match> const matches = match_all(index, *tables);
  recognition found;
  found.verdict = choose_verdict(*tables, matches);
  found.tables = std::move(tables);
  if (found.verdict != nullptr) {
    for (component_match const* part : parts_for(*found.verdict, matches)) {
      found.components.push_back(*part);
      found.needed.insert(part->tensors.begin(), part->tensors.end());
    }
  }
  found.components_of_verdict = found.components.size();
  std::unordered_set<tensor const*> claimed = found.needed;
  for (component_match const& other : matches) {
    if (claim(other, claimed)) (other.missing.empty() ? found.components : found.damaged).push_back(other);
  }
  for (component_match const& complete : found.components)
    found.recognised.insert(complete.tensors.begin(), complete.tensors.end());
  found.intended = choose_intended(found);
  return found;
}

std::optional<component_match> find_class(checkpoint const& index, catalog const& tables, std::string_view class_name) {
  std::vector<component_match> const matches = match_all(index, tables, class_name);
  if (matches.empty() || !matches[0].missing.empty()) return std::nullopt;
  return matches[0];
}

}  // namespace gpudiff
