#include "content/pair_by_content.hpp"

#include <algorithm>

#include "core/ranges.hpp"
#include "core/text.hpp"
#include "models/names.hpp"

namespace gpudiff::content {
namespace {

using crossings = std::map<std::string, std::string>;

/// A name's numbers of layers and experts, and the name with # for each.
struct layered_name {
  std::string pattern;
  std::vector<std::int64_t> numbers;

  explicit layered_name(std::string const& name) {
    constexpr std::size_t most_digits = 9;
    static std::vector<std::string> const stacks = names_table()["content"]["stacks"].texts();
    bool follows_stack = false;
    for (std::string const& part : split(replace_all(name, "/", "."), '.')) {
      std::size_t const digits = part.find_last_not_of("0123456789") + 1;
      std::string const word = lower_case(part.substr(0, digits - (digits != 0 && part[digits - 1] == '_' ? 1 : 0)));
      follows_stack = word.empty() ? follows_stack : contains(stacks, word);
      bool const is_layer = follows_stack && digits < part.size() && part.size() - digits <= most_digits;
      if (is_layer) numbers.push_back(std::stoll(part.substr(digits)));
      pattern += is_layer ? part.substr(0, digits) + "#." : part + ".";
    }
  }

  [[nodiscard]] std::string stack() const { return pattern.substr(0, pattern.find('#')); }
};

struct layered_pair {
  match const* pair;
  layered_name a, b;
};

void note_crossed_layer(layered_pair const& one, crossings& found) {
  found.try_emplace(one.pair->a->stored->name,
                    formatted("its values are those of another layer, {}", one.pair->b->stored->name));
}

/// Libraries may count from one, or number two stacks as one, but they keep the order and one offset.
void find_crossed_layers(std::span<match const> matches, crossings& found) {
  std::map<std::pair<std::string, std::string>, std::vector<layered_pair>> kinds;
  std::map<std::pair<std::string, std::string>, std::map<std::int64_t, std::size_t>> offsets;
  for (match const& one : matches) {
    layered_pair pair{&one, layered_name{one.a->stored->name}, layered_name{one.b->stored->name}};
    if (pair.a.numbers.empty() || pair.b.numbers.empty()) continue;
    if (pair.a.numbers.size() == pair.b.numbers.size())
      ++offsets[{pair.a.stack(), pair.b.stack()}][pair.b.numbers[0] - pair.a.numbers[0]];
    kinds[{pair.a.pattern, pair.b.pattern}].push_back(std::move(pair));
  }
  for (auto& [patterns, pairs] : kinds) {
    std::ranges::sort(
        pairs, {}, [](layered_pair const& one) -> auto& { return one.a.numbers; });
    auto const& counts = offsets[{pairs[0].a.stack(), pairs[0].b.stack()}];
    bool const is_alike = pairs[0].a.numbers.size() == pairs[0].b.numbers.size();
    auto const usual = std::ranges::max_element(counts, {}, [](auto const& entry) {
      return std::pair{entry.second, -std::abs(entry.first)};
    });
    bool const is_one_library = plain_name(patterns.first) == plain_name(patterns.second);
    for (std::size_t i = 0; i < pairs.size(); ++i) {
      layered_pair const& one = pairs[i];
      if ((is_one_library && one.a.numbers != one.b.numbers) ||
          (is_alike && one.b.numbers[0] - one.a.numbers[0] != usual->first))
        note_crossed_layer(one, found);
      if (i != 0 && one.b.numbers < pairs[i - 1].b.numbers) note_crossed_layer(one, found);
    }
  }
}

/// Empty if the name shows none, or several.
std::string role_among(value const& roles, std::string const& name) {
  std::string const padded = formatted(".{}.", replace_all(name, "/", "."));
  std::string found;
  for (auto const& [role, words] : roles.members()) {
    if (std::ranges::none_of(words.items(),
                             [&](value const& word) { return contains(padded, formatted(".{}.", word.text())); }))
      continue;
    if (!found.empty()) return {};
    found = role;
  }
  return found;
}

std::string last_module_of(std::string const& name) {
  std::vector<std::string> const parts = split(name, '.');
  return parts.size() < 2 || is_number(parts[parts.size() - 2]) ? "" : parts[parts.size() - 2];
}

void find_crossed_roles(std::span<match const> matches, crossings& found) {
  std::set<std::pair<std::string, std::string>> modules;
  for (match const& one : matches)
    modules.emplace(last_module_of(one.a->stored->name), last_module_of(one.b->stored->name));
  // A mixture has thousands of names that differ only in their layer and expert.
  std::map<std::string, std::vector<std::string>> known;
  auto const roles_of = [&](std::string const& name) -> std::vector<std::string> const& {
    auto const [place, is_new] =
        known.try_emplace(contains(name, '.') ? layered_name{name}.pattern : replace_numbers(name, "#"));
    if (is_new)
      place->second = vector_from(names_table()["content"]["roles"].items(),
                                  [&](value const& roles) { return role_among(roles, name); });
    return place->second;
  };
  for (match const& one : matches) {
    if (one.a->is_shared || one.b->is_shared) continue;
    std::string const& a = one.a->stored->name;
    std::string const& b = one.b->stored->name;
    std::vector<std::string> const& ours = roles_of(a);
    std::vector<std::string> const& theirs = roles_of(b);
    for (std::size_t kind = 0; kind < ours.size(); ++kind) {
      if (!ours[kind].empty() && !theirs[kind].empty() && ours[kind] != theirs[kind])
        found.try_emplace(a, formatted("it is {}, and its values are those of {}, {}", ours[kind], theirs[kind], b));
    }
    // Two modules whose names both sides use, each under the other's.
    std::pair const swapped{last_module_of(b), last_module_of(a)};
    if (swapped.first != swapped.second && !swapped.first.empty() && !swapped.second.empty() &&
        modules.contains(swapped))
      found.try_emplace(a, formatted("it has changed places with {}", b));
  }
}

}  // namespace

std::vector<std::pair<std::string, std::string>> crossings_in(std::span<match const> matches) {
  crossings found;
  find_crossed_roles(matches, found);
  find_crossed_layers(matches, found);
  return {found.begin(), found.end()};
}

std::vector<implied_rename> renames_in(std::span<match const> matches) {
  std::map<std::pair<std::string, std::string>, std::size_t> counts;
  for (match const& one : matches) {
    std::vector<std::string> a = split(replace_numbers(one.a->stored->name, "#"), '.');
    std::vector<std::string> b = split(replace_numbers(one.b->stored->name, "#"), '.');
    for (; a.size() > 1 && b.size() > 1 && a.back() == b.back(); a.pop_back()) b.pop_back();
    ++counts[{join(a, "."), join(b, ".")}];
  }
  std::vector<implied_rename> found = vector_from(counts, [](auto const& entry) {
    return implied_rename{entry.first.first, entry.first.second, entry.second};
  });
  std::ranges::stable_sort(found, std::greater{}, &implied_rename::tensors);
  return found;
}

}  // namespace gpudiff::content
