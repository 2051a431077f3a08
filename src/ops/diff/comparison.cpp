#include "ops/diff/comparison.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <mutex>

#include "core/json.hpp"
#include "core/prefault.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "formats/gguf/metadata.hpp"
#include "ops/diff/adapter_checks.hpp"
#include "ops/diff/precision.hpp"
#include "ops/diff/verdict.hpp"
#include "report/change_map.hpp"
#include "report/sheet.hpp"

namespace gpudiff {
namespace {

using shared_comparison = std::shared_ptr<comparison const>;

/// The counts are of `all`, and the sizes of `d`. Digests tell only whether anything changed.
void write_figures(field_writer& out, difference const& all, difference const& d, bool by_digests = false) {
  out.count("count", all.count);
  if (by_digests) return out.any("changed", all.sums.changed != 0);
  out.count("changed", all.sums.changed);
  out.count("non_finite", all.sums.non_finite);
  out.real("max_abs", d.max_abs());
  out.real("mean_abs", d.mean_abs());
  out.real("rmse", d.rmse());
  out.real("l2", d.l2());
  out.real("rel_l2", d.rel_l2());
  out.real("cosine", d.cosine());
}

void write_cause(field_writer& out, explanation const& why) {
  if (why.cause == cause_kind::none) return out.any("cause", {});
  out.text("cause", name_of(why.cause));
  out.text("cause_detail", why.detail);
  out.any("heads", why.heads);
}

void write_inside(field_writer& out, inside_summary const* summary, shape const& dims) {
  if (summary == nullptr || summary->counted == 0) return;
  out.any("max_abs_at", summary->peak_position ? value{index_at(dims, *summary->peak_position)} : value{});
  out.any("inside", describe_change_inside(*summary));
}

std::vector<named_summary> changed_insides(comparison const& c) {
  std::vector<named_summary> found;
  auto const add = [&](auto const& entries) {
    for (auto const& entry : entries) {
      if (entry.inside && entry.inside->counted != 0) found.push_back({entry.pair.a, entry.inside.get()});
    }
  };
  add(c.mismatched);
  add(c.compared);
  return found;
}

void write_pair(field_writer& out, compared_pair const& entry, bool by_digests) {
  out.text("name", entry.pair.a->name);
  if (entry.pair.b->name != entry.pair.a->name) out.text("name_in_b", entry.pair.b->name);
  if (entry.pair.basis != paired_by::name) {
    out.any("by_content", true);
    out.any("inferred", entry.pair.basis == paired_by::inference);
  }
  write_figures(out, entry.found, entry.found, by_digests);
  if (double const expected = expected_error(entry.pair); !std::isnan(expected)) out.real("expected_rel_l2", expected);
  write_cause(out, entry.why);
  write_inside(out, entry.inside.get(), entry.pair.a->dims);
}

void write_mismatch(field_writer& out, mismatched_pair const& mismatch) {
  tensor_pair const& pair = mismatch.pair;
  auto const side = [](tensor const& entry) { return object{{"dtype", entry.type_name()}, {"shape", entry.dims}}; };
  out.text("name", pair.a->name);
  out.any("a", side(*pair.a));
  out.any("b", side(*pair.b));
  if (std::optional<difference> const& shared = mismatch.shared_rows) {
    out.any("shared_rows", object_of([&, found = *shared](field_writer& rows) {
              rows.count("rows", std::min(pair.a->dims[0], pair.b->dims[0]));
              write_figures(rows, found, found);
              write_inside(rows, mismatch.inside.get(), pair.a->dims);
            }));
  }
  if (mismatch.why.cause != cause_kind::none) write_cause(out, mismatch.why);
}

/// The worst first.
std::vector<compared_pair const*> worse_than_expected(comparison const& c) {
  std::vector<compared_pair const*> worse;
  for (compared_pair const& entry : c.compared) {
    if (is_worse_than_expected(entry)) worse.push_back(&entry);
  }
  auto const excess = [](compared_pair const* e) {
    return e->found.sums.sum_dd / std::max(e->found.sums.sum_aa, 1e-300) / std::pow(expected_error(e->pair), 2);
  };
  std::ranges::stable_sort(worse, [&](auto const* a, auto const* b) { return excess(a) > excess(b); });
  return worse;
}

std::vector<table> diagnosis_tables(comparison const& c) {
  std::vector<array> worse = vector_from(worse_than_expected(c), [&](compared_pair const* entry) {
    return array{entry->pair.a->name, entry->found.rel_l2(), expected_error(entry->pair), name_of(entry->why.cause)};
  });
  std::vector<array> causes;
  auto const explain = [&](auto const& entries) {
    for (auto const& entry : entries) {
      if (entry.why.cause != cause_kind::none)
        causes.push_back({entry.pair.a->name, name_of(entry.why.cause), entry.why.detail});
    }
  };
  explain(c.compared);
  explain(c.mismatched);
  return {table_of_rows("Paired by content across layers or roles", {{"tensor"}, {"what was seen"}},
                        vector_from(c.aligned.crossings,
                                    [](check_failure const& one) {
                                      return array{one.first, one.second};
                                    })),
          table_of_rows("Over twice the usual error of their types",
                        {{"tensor"}, {"rel_l2", cell_style::real}, {"expected", cell_style::real}, {"cause"}},
                        std::move(worse)),
          table_of_rows("Causes", {{"tensor"}, {"cause"}, {"detail"}}, std::move(causes))};
}

table alignment_table(comparison const& c) {
  std::vector<array> rows;
  for (auto const& [rule, use] : c.aligned.rules) rows.push_back({rule, use.tensors, use.example});
  return table_of_rows("Aligned", {{"rule"}, {"tensors", cell_style::count}, {"example"}}, std::move(rows));
}

array describe_settings(comparison const& c) {
  array described;
  for (setting_difference const& entry : c.settings.differences) {
    object setting{{"key", entry.key}, {"a", gguf::shortened(entry.a)}, {"b", gguf::shortened(entry.b)}};
    if (entry.first_difference) setting.add("first_difference", *entry.first_difference);
    setting.add("changes_output", entry.changes_output);
    described.emplace_back(std::move(setting));
  }
  return described;
}

/// Long texts and lists are shown from near their first difference.
table settings_table(comparison const& c) {
  constexpr std::size_t longest = 48;
  std::vector<array> rows;
  for (setting_difference const& entry : c.settings.differences) {
    auto const text_of = [&](value const& content) -> std::string {
      if (!entry.first_difference) return content.is_null() ? "(absent)" : plain_text(gguf::shortened(content));
      std::size_t const i = *entry.first_difference;
      lazy_array const* const lazy = content.if_lazy();
      if (i >= (lazy != nullptr ? lazy->size : content.items().size())) return "(absent)";
      return to_json(gguf::shortened(lazy != nullptr ? lazy->item(i) : content.items()[i]));
    };
    std::array texts{text_of(entry.a), text_of(entry.b)};
    auto const shared = static_cast<std::size_t>(std::ranges::mismatch(texts[0], texts[1]).in1 - texts[0].begin());
    std::size_t const start = shared < longest ? 0 : shared - longest / 4;
    for (std::string& text : texts)
      text = (start == 0 ? "" : "...") + text.substr(start, longest) + (text.size() > start + longest ? "..." : "");
    rows.push_back({entry.key + (entry.first_difference ? formatted("[{}]", *entry.first_difference) : ""), texts[0],
                    texts[1], entry.changes_output ? "" : "harmless"});
  }
  return table_of_rows("Different settings", {{"key"}, {"in A"}, {"in B"}, {""}}, std::move(rows));
}

array describe_unloaded(std::vector<unloaded_tensor> const& tensors) {
  return vector_from<value>(tensors, [](unloaded_tensor const& one) {
    return object{{"name", one.entry->name}, {"side", one.is_in_a ? "a" : "b"}, {"loader", one.loader}};
  });
}

table unloaded_table(char const* title, std::vector<unloaded_tensor> const& tensors) {
  table shown = table_of_rows(formatted("{} ({})", title, with_commas(tensors.size())),
                              {{"tensor"}, {"in"}, {"loader"}}, vector_from(tensors, [](unloaded_tensor const& one) {
                                return array{one.entry->name, one.is_in_a ? "A" : "B", one.loader};
                              }));
  shown.brief_rows = 10;
  return shown;
}

table failures_table(shared_comparison const& c) {
  std::size_t const count = c->failures ? c->failures->size() : 0;
  return {formatted("Fails the check ({})", with_commas(count)),
          {{"name"}, {"reason"}},
          count,
          [c](std::size_t i) -> array {
            return {(*c->failures)[i].first, (*c->failures)[i].second};
          }};
}

value describe_failures(shared_comparison const& c) {
  if (!c->failures) return {};
  return lazy_array{c->failures->size(), [c](std::size_t i) {
                      return object{{"name", (*c->failures)[i].first}, {"reason", (*c->failures)[i].second}};
                    }};
}

object data_of(shared_comparison const& c) {
  auto const list = [&c](std::vector<tensor const*> const& tensors) {
    return lazy_array{tensors.size(), [c, &tensors](std::size_t i) { return describe_tensor(*tensors[i]); }};
  };
  object const total = object_of([&](field_writer& out) { write_figures(out, c->total, c->learned, c->by_digests); });
  array rules;
  for (auto const& [rule, use] : c->aligned.rules) {
    object described{{"rule", rule}, {"tensors", use.tensors}, {"example", use.example}};
    if (rule == "content") {
      described.add("renames", vector_from<value>(c->aligned.implied_renames, [](implied_rename const& one) {
                      return object{{"a", one.a}, {"b", one.b}, {"tensors", one.tensors}};
                    }));
    }
    rules.emplace_back(std::move(described));
  }
  array worse;
  for (compared_pair const* entry : worse_than_expected(*c)) worse.emplace_back(entry->pair.a->name);
  return {
      {"models", describe_models(c->inputs)},
      {"identical", c->identical()},
      {"same_weights", has_same_weights(*c)},
      {"failures", describe_failures(c)},
      {"config", describe_settings(*c)},
      {"config_not_compared", c->settings.undecided},
      {"could_hide", change_that_could_hide(*c)},
      {"total", c->structure_only ? value{} : value{total}},
      {"alignment", std::move(rules)},
      {"worse_than_expected", std::move(worse)},
      {"only_in_a", list(c->aligned.only_in_a)},
      {"only_in_b", list(c->aligned.only_in_b)},
      {"crossed", vector_from<value>(c->aligned.crossings,
                                     [](check_failure const& one) {
                                       return object{{"name", one.first}, {"reason", one.second}};
                                     })},
      {"missed_by_loader", describe_unloaded(c->aligned.missed)},
      {"ignored_by_loader", describe_unloaded(c->aligned.ignored)},
      {"mismatched", lazy_records(c->mismatched.size(),
                                  [c](std::size_t i, field_writer& out) { write_mismatch(out, c->mismatched[i]); })},
      {"not_compared", names_of(c->not_compared)},
      {"tensors", lazy_records(c->compared.size(), [c](std::size_t i, field_writer& out) {
         write_pair(out, c->compared[i], c->by_digests);
       })}};
}

/// A new NaN, or a change to a tensor of zeros, outranks any finite ratio, and buffers come last. A tensor that is
/// nearly zero on both sides is held against `usual_rms`, the size of the model's weights.
double movement(compared_pair const& entry, double usual_rms) {
  constexpr double first = std::numeric_limits<double>::infinity();
  difference const& d = entry.found;
  if (d.sums.unequal_non_finite != 0) return first;
  if (!entry.is_learned) return std::isnan(d.rel_l2()) ? 0 : -1 / (1 + d.rel_l2());
  double const rms = std::sqrt(std::max(d.sums.sum_aa, d.sums.sum_bb) / static_cast<double>(d.count));
  if (rms < usual_rms / 5) return d.rmse() / usual_rms;
  return std::isnan(d.rel_l2()) ? first : d.rel_l2();
}

table other_digests_table(comparison const& c) {
  std::vector<std::string> names;
  for (compared_pair const& entry : c.compared) {
    if (entry.found.sums.changed != 0) names.push_back(entry.pair.a->name);
  }
  return table_of_names("Other digests", names);
}

table moved_table(shared_comparison const& c) {
  auto const moved = std::make_shared<std::vector<std::pair<double, compared_pair const*>>>();
  reserve_filled(*moved, c->compared.size());
  double const usual_rms = std::sqrt(c->learned.sums.sum_aa / static_cast<double>(c->learned.count));
  for (compared_pair const& entry : c->compared) {
    if (entry.found.sums.changed != 0) moved->emplace_back(movement(entry, usual_rms), &entry);
  }
  // JSON has no use for the order.
  auto const sort_once = [moved, once = std::make_shared<std::once_flag>()] {
    std::call_once(
        *once, [&] { std::ranges::stable_sort(*moved, std::greater{}, [](auto const& one) { return one.first; }); });
  };
  using enum cell_style;
  return {"Moved most",
          {{"tensor"},
           {"changed", percent},
           {"rel_l2", real},
           {"max_abs", real},
           {"rmse", real},
           {"cosine", real},
           {"nan+inf", count}},
          moved->size(),
          [c, moved, sort_once](std::size_t i) -> array {
            sort_once();
            difference const& d = (*moved)[i].second->found;
            return {(*moved)[i].second->pair.a->name,
                    static_cast<double>(d.sums.changed) / static_cast<double>(d.count),
                    d.rel_l2(),
                    d.max_abs(),
                    d.rmse(),
                    d.cosine(),
                    d.sums.non_finite};
          }};
}

table one_sided_table(shared_comparison const& c, std::string const& title, std::vector<tensor const*> const& tensors) {
  return {formatted("{} ({})", title, with_commas(tensors.size())),
          {{"tensor"}, {"dtype"}, {"shape"}},
          tensors.size(),
          [c, &tensors](std::size_t i) -> array {
            return {tensors[i]->name, tensors[i]->type_name(), shape_text(tensors[i]->dims)};
          },
          10};
}

table mismatch_table(shared_comparison const& c) {
  return {formatted("Different shape or dtype ({})", with_commas(c->mismatched.size())),
          {{"tensor"}, {"in A"}, {"in B"}, {"rel_l2 of shared rows", cell_style::real}},
          c->mismatched.size(),
          [c](std::size_t i) -> array {
            auto const side = [](tensor const* entry) {
              return formatted("{} {}", entry->type_name(), shape_text(entry->dims));
            };
            return {c->mismatched[i].pair.a->name, side(c->mismatched[i].pair.a), side(c->mismatched[i].pair.b),
                    c->mismatched[i].shared_rows.value_or(difference{}).rel_l2()};
          },
          10};
}

table sheet_of(object const& data) {
  return sheet_of_records({"status", "name", "count", "changed", "non_finite", "max_abs", "mean_abs", "rmse", "l2",
                           "rel_l2", "cosine", "cause", "dtype", "shape"},
                          {{data["tensors"], {{"status", "compared"}}},
                           {data["mismatched"], {{"status", "mismatched"}}},
                           {data["only_in_a"], {{"status", "only_in_a"}}},
                           {data["only_in_b"], {{"status", "only_in_b"}}},
                           {data["not_compared"], {{"status", "not_compared"}}}});
}

std::vector<chart> charts_of(comparison const& c) {
  constexpr std::size_t most_modules = 48;
  change_map map;
  std::vector<std::string> modules;
  for (compared_pair const& entry : c.compared) {
    difference const& d = entry.found;
    layer_and_module const place = split_name(entry.pair.a->name);
    auto const column =
        static_cast<std::size_t>(std::find(modules.begin(), modules.end(), place.module) - modules.begin());
    if (column == modules.size() && column < most_modules) modules.push_back(place.module);
    map.add(place.layer, column, d.sums.unequal_non_finite != 0 ? chart::not_finite : d.sums.sum_dd, d.sums.sum_aa);
  }
  return {map.to_chart("Relative change by layer and module", modules, 128),
          chart_of_insides("Inside tensors", change_map::quantity, changed_insides(c))};
}

}  // namespace

report report_comparison(shared_comparison const& result) {
  report shown;
  shown.data = data_of(result);
  shown.sheet = [result] { return sheet_of(data_of(result)); };
  if (!result->by_digests) shown.charts = [result] { return charts_of(*result); };
  shown.tables = {result->by_digests ? other_digests_table(*result) : moved_table(result),
                  table_of_changes_inside(changed_insides(*result)),
                  mismatch_table(result),
                  one_sided_table(result, "Only in A", result->aligned.only_in_a),
                  one_sided_table(result, "Only in B", result->aligned.only_in_b),
                  one_sided_table(result, "Not compared", result->not_compared),
                  unloaded_table("Ignored by the loader", result->aligned.ignored)};
  shown.verdict = verdict_of(*result);
  std::vector<table> const diagnosis = diagnosis_tables(*result);
  shown.tables.insert(shown.tables.begin(), diagnosis.begin(), diagnosis.end());
  shown.tables.insert(
      shown.tables.begin(),
      {failures_table(result), unloaded_table("Not found by the loader, which makes them up", result->aligned.missed),
       settings_table(*result)});
  // All but the lists of tensors say why the verdict is what it is.
  shown.tables_above_charts = 3 + diagnosis.size();
  shown.tables.push_back(alignment_table(*result));
  shown.tables.push_back(table_of_rows("Paired by content", {{"in A"}, {"in B"}, {"tensors", cell_style::count}},
                                       vector_from(result->aligned.implied_renames, [](implied_rename const& one) {
                                         return array{one.a, one.b, one.tensors};
                                       })));
  bool const agrees = result->identical().value_or(true) || has_same_weights(*result) == true;
  shown.mood = agrees && !result->has_other_settings() ? tone::good : tone::neutral;
  shown.notes = {"A: " + result->inputs[0].path + (result->expected ? " with " + result->expected->adapter.path : ""),
                 "B: " + result->inputs[1].path};
  if (difference const& total = result->total; total.sums.changed != 0 && !result->by_digests) {
    auto const real = [](double number) { return cell_text(number, cell_style::real); };
    shown.notes.push_back(formatted("In all: {} of {} changed; rel_l2 {}, max_abs {}, cosine {}",
                                    with_commas(total.sums.changed), counted(total.count, "value"),
                                    real(result->learned.rel_l2()), real(result->learned.max_abs()),
                                    real(result->learned.cosine())));
  }
  if (!result->settings.undecided.empty()) {
    shown.notes.push_back("Not compared, since one side leaves them to its loader: " +
                          join_some(result->settings.undecided));
  }
  return shown;
}

}  // namespace gpudiff
