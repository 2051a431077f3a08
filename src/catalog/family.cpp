#include "catalog/family.hpp"

#include <algorithm>
#include <set>

#include "core/ranges.hpp"
#include "core/text.hpp"

namespace gpudiff {
namespace {

/// With every number as 0, a million experts' names are a handful.
std::set<std::string> name_patterns(checkpoint const& index) {
  std::set<std::string> patterns;
  for (tensor const& entry : index.tensors) patterns.insert(replace_numbers(entry.name, "0"));
  return patterns;
}

/// `pattern` matches the factor whose first dimension is the rank.
std::vector<std::uint64_t> ranks_of(checkpoint const& index, std::string const& pattern) {
  std::map<std::uint64_t, std::size_t> modules;
  for (tensor const& entry : index.tensors) {
    if (!entry.dims.empty() && glob_matches(pattern, replace_numbers(entry.name, "0"))) ++modules[entry.dims[0]];
  }
  std::vector<std::uint64_t> ranks = vector_from(modules, [](auto const& entry) { return entry.first; });
  std::ranges::stable_sort(ranks, [&](std::uint64_t a, std::uint64_t b) { return modules[a] > modules[b]; });
  return ranks;
}

}  // namespace

family_guess guess_family(checkpoint const& index, catalog const& tables) {
  std::set<std::string> const names = name_patterns(index);
  auto const is_present = [&](std::string const& pattern) {
    return std::ranges::any_of(names, [&](std::string const& name) { return glob_matches(pattern, name); });
  };
  for (value const& rule : tables.families) {
    std::vector<std::string> const patterns = rule["has"].texts();
    if (patterns.empty() || !std::ranges::all_of(patterns, is_present)) continue;
    family_guess guess{rule["family"].text(), rule["dialect"].text(), {}};
    // LoKr's factors are Kronecker factors, whose sizes are no rank.
    if (guess.family == "lora" && guess.dialect != "lokr") guess.ranks = ranks_of(index, patterns[0]);
    return guess;
  }
  return {index.metadata["general.architecture"].text(), {}, {}};
}

}  // namespace gpudiff
