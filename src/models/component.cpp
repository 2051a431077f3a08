#include "models/pairing_rules.hpp"

#include <algorithm>
#include <unordered_map>

#include "core/text.hpp"

namespace gpudiff {

void pair_component(pairing& result, checkpoint const& a, checkpoint const& b) {
  bool const whole_is_a = a.tensors.size() > b.tensors.size();
  std::vector<tensor const*>& whole = result.only_in(whole_is_a);
  std::vector<tensor const*>& part = result.only_in(!whole_is_a);
  if (!result.pairs.empty() || part.size() < 2 || a.tensors.size() == b.tensors.size()) return;
  std::unordered_map<std::string_view, tensor const*> by_name;
  for (tensor const* entry : whole) by_name.emplace(entry->name, entry);
  auto const fits = [&](std::string const& prefix, bool in_shape) {
    return std::ranges::all_of(part, [&](tensor const* entry) {
      auto const found = by_name.find(prefix + entry->name);
      return found != by_name.end() && (!in_shape || found->second->dims == entry->dims);
    });
  };
  std::string const ending = "." + part[0]->name;
  std::vector<std::string> prefixes;
  for (tensor const* entry : whole) {
    if (!entry->name.ends_with(ending)) continue;
    std::string prefix = entry->name.substr(0, entry->name.size() - part[0]->name.size());
    if (fits(prefix, false)) prefixes.push_back(std::move(prefix));
  }
  // Of two text encoders, the smaller has no name that the larger lacks.
  if (std::ranges::any_of(prefixes, [&](std::string const& prefix) { return fits(prefix, true); }))
    std::erase_if(prefixes, [&](std::string const& prefix) { return !fits(prefix, true); });
  if (prefixes.size() > 1) {
    result.notices.push_back(
        {{},
         formatted("{} could be any of these parts of {}, so it was paired with none: {}; --exclude the others",
                   whole_is_a ? "B" : "A", whole_is_a ? "A" : "B", join_some(prefixes))});
  }
  if (prefixes.size() != 1) return;
  result.component_prefix = prefixes[0];
  for (tensor const* entry : part) {
    tensor const* const inner = by_name.extract(prefixes[0] + entry->name).mapped();
    result.add(inner, entry, whole_is_a);
    result.note("component", inner->name + " = " + entry->name);
  }
  part.clear();
  std::erase_if(whole, [&](tensor const* entry) { return !by_name.contains(entry->name); });
}

}  // namespace gpudiff
