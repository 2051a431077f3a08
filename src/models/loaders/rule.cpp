#include "models/loaders/rule.hpp"

#include <algorithm>
#include <span>
#include "core/text.hpp"

namespace gpudiff {

loading_rule::loading_rule(value entry, std::vector<std::string> scopes)
    : entry_{std::move(entry)}, scopes_{std::move(scopes)}, sources_{pattern()} {}

std::optional<loading_rule::match> loading_rule::apply(std::string const& name) const {
  auto const scope = std::ranges::find_if(scopes_, [&](std::string const& start) { return name.starts_with(start); });
  if (scope == scopes_.end()) return std::nullopt;
  auto const groups = sources_.search(std::string_view{name}.substr(scope->size()));
  for (std::size_t source = 0; source < sources() && !groups.empty(); ++source) {
    std::size_t const group = entry_["groups"].items()[source].if_count().value_or(0);
    if (!groups[group]) continue;
    std::string captured{group + 1 < groups.size() ? groups[group + 1].value_or("") : ""};
    if (auto const offset = entry_["offset"].if_integer(); offset && is_number(captured) && captured.size() < 10)
      captured = std::to_string(std::stoll(captured) + *offset);
    std::string_view const matched = groups[0].value_or("");
    match found{{}, source};
    std::span<value const> const targets = entry_["targets"].items();
    for (value const& target : shifts_names() ? targets.subspan(source, 1) : targets) {
      found.names.push_back(std::string{name}.replace(name.find(matched, scope->size()), matched.size(),
                                                      replace_all(target.text(), "\\1", captured)));
    }
    return found;
  }
  return std::nullopt;
}

}  // namespace gpudiff
