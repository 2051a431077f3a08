#include "ops/diff/verdict.hpp"

#include <algorithm>
#include <cmath>

#include "core/ranges.hpp"
#include "core/text.hpp"
#include "ops/diff/precision.hpp"

namespace gpudiff {
namespace {

std::optional<std::string> objection_to(compared_pair const& entry, check_terms const& terms) {
  double const distance = entry.found.rel_l2();
  if (entry.pair.is_ignored) return std::nullopt;
  if (entry.judged == closeness::non_finite) return "NaN or infinity differs";
  if (entry.judged == closeness::equal || (terms.allow_rounding && entry.judged == closeness::rounded) ||
      (terms.max_rel_l2 && distance <= *terms.max_rel_l2))
    return std::nullopt;
  if (terms.allow_rounding && !entry.excess.empty()) return entry.excess;
  std::string const figure = std::isnan(distance) ? "it changed" : formatted("rel_l2 is {:.3g}", distance);
  if (!terms.allow_rounding) return figure;
  if (entry.pair.same_type()) return formatted("{}, and both are {}", figure, entry.pair.a->type_name());
  return formatted("{}, which {} and {} do not explain", figure, entry.pair.a->type_name(), entry.pair.b->type_name());
}

std::size_t count_judged(comparison const& c, closeness judged) {
  return static_cast<std::size_t>(
      std::ranges::count_if(c.compared, [&](compared_pair const& e) { return e.judged == judged; }));
}

bool changed_by_rounding_only(comparison const& c) {
  return std::ranges::all_of(c.compared, [](compared_pair const& entry) {
    return entry.judged == closeness::equal || entry.judged == closeness::rounded || entry.pair.is_ignored;
  });
}

std::string size_of(comparison const& c) {
  return formatted("{}, {}", counted(c.aligned.pairs.size(), "tensor"), counted(c.total.count, "value"));
}

std::string likeness_of(comparison const& c) {
  bool const is_lossy = std::ranges::any_of(c.compared, [](compared_pair const& entry) {
    return entry.judged == closeness::rounded && has_quantized_side(entry.pair);
  });
  if (is_lossy) return "within quantization error";
  if (c.expected) return "as the adapter makes them, but for rounding";
  if (!c.mismatched.empty()) return "in other dtypes";
  if (c.total.sums.changed != 0) return "but for buffers that the loader ignores";
  if (c.same_structure()) return "bit for bit";
  return c.aligned.rules.empty() ? "under other names" : "after alignment";
}

std::string list_differences(comparison const& c) {
  std::vector<std::string> parts;
  auto const mention = [&](std::size_t number, char const* what) {
    if (number != 0) parts.push_back(formatted("{} {}", with_commas(number), what));
  };
  std::size_t const moved = c.compared.size() - count_judged(c, closeness::equal);
  if (!c.structure_only)
    parts.push_back(formatted("{} of {} changed", with_commas(moved), counted(c.compared.size(), "compared tensor")));
  if (std::size_t const rounded = count_judged(c, closeness::rounded); rounded != 0)
    parts.back() += formatted(" ({} of them by about what rounding explains)", with_commas(rounded));
  if (std::uint64_t const spoiled = c.total.sums.unequal_non_finite; spoiled != 0)
    parts.push_back(counted(spoiled, "value") + " NaN or infinite on one side");
  mention(static_cast<std::size_t>(
              std::ranges::count(c.compared, cause_kind::swapped, [](compared_pair const& e) { return e.why.cause; })),
          "look swapped");
  mention(c.aligned.crossings.size(), "in another layer's or role's place");
  mention(c.aligned.missed.size(), "where the loader would not find them");
  mention(c.aligned.only_in_a.size(), "only in A");
  mention(c.aligned.only_in_b.size(), "only in B");
  mention(c.mismatched.size(), "of another shape or dtype");
  mention(c.not_compared.size(), "not compared");
  mention(c.aligned.renamed_b.changed.size(), "renamed");
  if (!c.aligned.rules.empty()) parts.emplace_back("after alignment");
  return join(parts, ", ");
}

std::string verdict_on_tensors(comparison const& c) {
  bool const all_read = c.unread.empty();
  if (c.is_same_update() && c.identical() != true)
    return formatted("Same update, stored another way: {}", counted(c.modules.value().modules.size(), "module"));
  if (c.modules && !c.structure_only && has_same_weights(c) != true) {
    difference const& total = c.modules->total;
    bool const other_magnitudes =
        std::ranges::any_of(c.modules->modules, &adapters::module_difference::has_other_magnitudes);
    // Otherwise it is their whole tensors that differ.
    if (total.l2() != 0 || other_magnitudes || c.has_other_scales()) {
      return formatted("Different: the updates of {} have a rel_l2 of {:.3g} and a cosine of {:.5g}{}",
                       counted(c.modules->modules.size(), "module"), total.rel_l2(), total.cosine(),
                       c.has_other_scales() ? "; their scales differ"
                       : other_magnitudes   ? "; their DoRA magnitudes differ"
                                            : "");
    }
  }
  if (c.has_other_scales()) return "Different: the adapters' scales differ";
  if (c.structure_only && c.same_structure()) {
    return formatted("{}: {}; values were not compared", all_read ? "Same structure" : "Incomplete",
                     counted(c.aligned.pairs.size(), "tensor") + (all_read ? "" : " of one structure"));
  }
  if (c.identical() == true)
    return formatted("{}: {}", c.has_tolerance ? "Equal within tolerance" : "Identical", size_of(c));
  if (!c.structure_only && c.is_all_paired() && changed_by_rounding_only(c)) {
    if (!all_read) return formatted("Incomplete: what was read agrees ({})", size_of(c));
    std::string const likeness = likeness_of(c) + (c.has_tolerance ? " and within tolerance" : "");
    if (c.has_other_settings()) return formatted("Different, though the weights agree {} ({})", likeness, size_of(c));
    return formatted("Same weights, {}: {}", likeness, size_of(c));
  }
  if (c.aligned.pairs.empty() && c.not_compared.empty())
    return "Different: no tensor name in common, so nothing was compared";
  return "Different: " + list_differences(c);
}

std::vector<check_failure> failures_of_settings(comparison const& c, check_terms const& terms) {
  std::vector<check_failure> failures;
  for (setting_difference const& entry : c.settings.differences) {
    if (terms.same_config || (entry.changes_output && !c.weights_only))
      failures.emplace_back(entry.key, "another setting");
  }
  for (std::string const& gap : terms.same_config ? c.settings.gaps : std::vector<std::string>{})
    failures.emplace_back("config.json", gap);
  return failures;
}

}  // namespace

std::vector<check_failure> failures_of(comparison const& c, check_terms const& terms) {
  std::vector<check_failure> failures;
  if (c.is_same_update() && terms.allow_rounding && !terms.same_dtypes && !terms.same_config)
    return failures_of_settings(c, terms);
  if (c.has_other_scales()) failures.emplace_back("alpha", "the adapters' scales differ");
  for (std::string const& part : c.unread) failures.emplace_back(part, "not read");
  for (auto const& [entry, is_in_a, loader] : c.aligned.missed)
    failures.emplace_back(entry->name, formatted("{} would not load it from {}", loader, is_in_a ? "A" : "B"));
  append(failures, c.aligned.crossings);
  for (tensor const* entry : c.aligned.only_in_a) failures.emplace_back(entry->name, "only in A");
  for (tensor const* entry : c.aligned.only_in_b) failures.emplace_back(entry->name, "only in B");
  for (tensor const* entry : c.not_compared) failures.emplace_back(entry->name, "not compared");
  for (compared_pair const& entry : c.compared) {
    if (auto reason = objection_to(entry, terms))
      failures.emplace_back(entry.pair.a->name, c.by_digests ? "another digest" : std::move(*reason));
  }
  for (mismatched_pair const& entry : c.mismatched) {
    tensor_pair const& pair = entry.pair;
    if (pair.is_ignored) continue;
    if (!pair.same_shape()) {
      failures.emplace_back(pair.a->name, "of another shape");
    } else if (terms.same_dtypes) {
      failures.emplace_back(pair.a->name, formatted("{} against {}", pair.a->type_name(), pair.b->type_name()));
    }
  }
  append(failures, failures_of_settings(c, terms));
  return failures;
}

std::optional<bool> has_same_weights(comparison const& c) {
  if (c.is_same_update()) return true;
  if (!c.unread.empty() || !c.is_all_paired() || c.has_other_scales()) return false;
  return c.structure_only ? std::nullopt : std::optional{changed_by_rounding_only(c)};
}

std::optional<double> change_that_could_hide(comparison const& c) {
  difference unsure;
  for (compared_pair const& entry : c.compared) {
    if (entry.judged == closeness::rounded && entry.may_hide_change) unsure.merge(entry.found);
  }
  return unsure.count != 0 ? std::optional{unsure.rel_l2()} : std::nullopt;
}

std::string verdict_of(comparison const& c) {
  std::string verdict = verdict_on_tensors(c);
  if (auto const rule = c.aligned.rules.find("content"); rule != c.aligned.rules.end())
    verdict += formatted("; {} paired by content", with_commas(rule->second.tensors));
  if (!c.unread.empty()) verdict += "; not read: " + join_some(c.unread);
  if (auto const hidden = change_that_could_hide(c); hidden && has_same_weights(c) == true)
    verdict += formatted("; a change of up to {:.2g}% could hide in that error", 100 * *hidden);
  auto const is_weight = [](unloaded_tensor const& one) { return is_learned(*one.entry); };
  if (auto const dropped = static_cast<std::size_t>(std::ranges::count_if(c.aligned.ignored, is_weight)); dropped != 0)
    verdict += formatted("; one side also has {} that its loader ignores", counted(dropped, "weight"));
  std::vector<std::string> keys;
  bool const any_counts = std::ranges::any_of(c.settings.differences, &setting_difference::changes_output);
  for (setting_difference const& entry : c.settings.differences) {
    if (entry.changes_output == any_counts) keys.push_back(entry.key);
  }
  if (!keys.empty()) verdict += formatted("; {}settings differ: {}", any_counts ? "" : "harmless ", join_some(keys, 2));
  return verdict;
}

}  // namespace gpudiff
