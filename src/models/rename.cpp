#include "models/rename.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace gpudiff {
namespace {

std::vector<std::string> parts_of(std::string_view text) {
  while (text.starts_with('.')) text.remove_prefix(1);
  while (text.ends_with('.')) text.remove_suffix(1);
  return text.empty() ? std::vector<std::string>{} : split(text, '.');
}

}  // namespace

std::vector<rename_rule> parse_renames(std::vector<std::string> const& texts) {
  std::vector<rename_rule> rules;
  for (std::string const& text : texts) {
    std::size_t const equals = text.find('=');
    rename_rule rule{parts_of(text.substr(0, equals)), {}};
    if (equals == std::string::npos || rule.from.empty()) fail(errc::usage, "--rename '{}': expected OLD=NEW", text);
    rule.to = parts_of(text.substr(equals + 1));
    for (rename_rule const& earlier : rules) {
      if (earlier.from == rule.from && earlier.to != rule.to) {
        fail(errc::usage, "--rename '{}': another rule already renames '{}'", text, join(rule.from, "."));
      }
    }
    rules.push_back(std::move(rule));
  }
  return rules;
}

std::string renamed(std::string const& name, std::span<rename_rule const> rules) {
  std::vector<std::string> const parts = split(name, '.');
  std::vector<std::string> result;
  for (std::span<std::string const> rest = parts; !rest.empty();) {
    rename_rule const* best = nullptr;
    for (rename_rule const& rule : rules) {
      bool const matches =
          rule.from.size() <= rest.size() && std::equal(rule.from.begin(), rule.from.end(), rest.begin());
      if (matches && (best == nullptr || rule.from.size() > best->from.size())) best = &rule;
    }
    if (best == nullptr) {
      result.push_back(rest[0]);
    } else {
      result.insert(result.end(), best->to.begin(), best->to.end());
    }
    rest = rest.subspan(best == nullptr ? 1 : best->from.size());
  }
  return join(result, ".");
}

renamed_tensors rename_tensors(std::span<tensor const* const> tensors, std::span<rename_rule const> rules) {
  renamed_tensors result{{}, {tensors.begin(), tensors.end()}, {}};
  if (rules.empty()) return result;
  result.storage.reserve(tensors.size());
  for (tensor const*& entry : result.tensors) {
    tensor& copy = result.storage.emplace_back(*entry);
    copy.name = renamed(entry->name, rules);
    if (copy.name != entry->name) result.changed.push_back(entry->name);
    entry = &copy;
  }
  std::ranges::stable_sort(result.tensors,
                           [](tensor const* a, tensor const* b) { return natural_less(a->name, b->name); });
  auto const clash =
      std::ranges::adjacent_find(result.tensors, [](tensor const* a, tensor const* b) { return a->name == b->name; });
  if (clash != result.tensors.end()) {
    auto const old_name = [&](tensor const* copy) {
      return tensors[static_cast<std::size_t>(copy - result.storage.data())]->name;
    };
    fail(errc::usage, "rename collision: '{}' and '{}' would both be called '{}'", old_name(clash[0]),
         old_name(clash[1]), clash[0]->name);
  }
  return result;
}

}  // namespace gpudiff
