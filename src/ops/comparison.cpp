#include "ops/comparison.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/text.hpp"
#include "report/change_map.hpp"
#include "report/sheet.hpp"

namespace gpudiff {
namespace {

using shared_comparison = std::shared_ptr<comparison const>;

void add_figures(object& figures, difference const& d) {
  figures.reserve(figures.size() + 10);
  figures.add("count", d.count);
  figures.add("changed", d.sums.changed);
  figures.add("non_finite", d.sums.non_finite);
  figures.add("max_abs", d.max_abs());
  figures.add("mean_abs", d.mean_abs());
  figures.add("rmse", d.rmse());
  figures.add("l2", d.l2());
  figures.add("rel_l2", d.rel_l2());
  figures.add("cosine", d.cosine());
}

object describe_pair(compared_pair const& entry) {
  object described;
  described.add("name", entry.pair.a->name);
  add_figures(described, entry.found);
  return described;
}

object describe_mismatch(tensor_pair const& pair) {
  auto const side = [](tensor const& entry) { return object{{"dtype", name_of(entry.type)}, {"shape", entry.dims}}; };
  return {{"name", pair.a->name}, {"a", side(*pair.a)}, {"b", side(*pair.b)}};
}

object data_of(shared_comparison const& c) {
  auto const list = [&c](std::vector<tensor const*> const& tensors) {
    return lazy_array{tensors.size(), [c, &tensors](std::size_t i) { return describe_tensor(*tensors[i]); }};
  };
  object total;
  add_figures(total, c->total);
  return {{"models", describe_models(c->inputs)},
          {"identical", c->identical()},
          {"total", c->structure_only ? value{} : value{total}},
          {"only_in_a", list(c->names.only_in_a)},
          {"only_in_b", list(c->names.only_in_b)},
          {"mismatched",
           lazy_array{c->mismatched.size(), [c](std::size_t i) { return describe_mismatch(c->mismatched[i]); }}},
          {"not_compared", names_of(c->not_compared)},
          {"tensors", lazy_array{c->compared.size(), [c](std::size_t i) { return describe_pair(c->compared[i]); }}}};
}

/// A new NaN, or a change to a tensor of zeros, outranks any finite ratio.
double movement(difference const& d) {
  bool const unmeasured = std::isnan(d.rel_l2()) || (d.sums.non_finite != 0 && d.sums.changed != 0);
  return unmeasured ? std::numeric_limits<double>::infinity() : d.rel_l2();
}

table moved_table(shared_comparison const& c) {
  auto const moved = std::make_shared<std::vector<std::pair<double, compared_pair const*>>>();
  for (compared_pair const& entry : c->compared) {
    if (entry.found.sums.changed != 0) moved->emplace_back(movement(entry.found), &entry);
  }
  std::stable_sort(moved->begin(), moved->end(), [](auto const& a, auto const& b) { return a.first > b.first; });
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
          [c, moved](std::size_t i) -> array {
            auto const& [pair, d] = *(*moved)[i].second;
            return {pair.a->name,     static_cast<double>(d.sums.changed) / static_cast<double>(d.count),
                    d.rel_l2(),       d.max_abs(),
                    d.rmse(),         d.cosine(),
                    d.sums.non_finite};
          }};
}

table one_sided_table(shared_comparison const& c, std::string const& title, std::vector<tensor const*> const& tensors) {
  return {formatted("{} ({})", title, with_commas(tensors.size())),
          {{"tensor"}, {"dtype"}, {"shape"}},
          tensors.size(),
          [c, &tensors](std::size_t i) -> array {
            return {tensors[i]->name, name_of(tensors[i]->type), shape_text(tensors[i]->dims)};
          },
          10};
}

table mismatch_table(shared_comparison const& c) {
  return {formatted("Different shape or dtype ({})", with_commas(c->mismatched.size())),
          {{"tensor"}, {"in A"}, {"in B"}},
          c->mismatched.size(),
          [c](std::size_t i) -> array {
            auto const side = [](tensor const* entry) {
              return formatted("{} {}", name_of(entry->type), shape_text(entry->dims));
            };
            return {c->mismatched[i].a->name, side(c->mismatched[i].a), side(c->mismatched[i].b)};
          },
          10};
}

table sheet_of(object const& data) {
  return sheet_of_records({"status", "name", "count", "changed", "non_finite", "max_abs", "mean_abs", "rmse", "l2",
                           "rel_l2", "cosine", "dtype", "shape"},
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
  for (auto const& [pair, d] : c.compared) {
    layer_and_module const place = split_name(pair.a->name);
    auto const column =
        static_cast<std::size_t>(std::find(modules.begin(), modules.end(), place.module) - modules.begin());
    if (column == modules.size() && column < most_modules) modules.push_back(place.module);
    map.add(place.layer, column, d.sums.sum_dd, d.sums.sum_aa);
  }
  return {map.to_chart("Relative change by layer and module", modules, 128)};
}

std::string verdict_of(comparison const& c, std::size_t moved) {
  std::size_t const pairs = c.names.pairs.size();
  if (!c.identical()) return formatted("Same structure: {}; values were not compared", counted(pairs, "tensor"));
  if (c.identical() == true) {
    return formatted("{}: {}, {}", c.has_tolerance ? "Equal within tolerance" : "Identical", counted(pairs, "tensor"),
                     counted(c.total.count, "value"));
  }
  if (pairs == 0) return "Different: no tensor name in common, so nothing was compared";
  std::vector<std::string> parts;
  auto const mention = [&](std::size_t number, char const* what) {
    if (number != 0) parts.push_back(formatted("{} {}", with_commas(number), what));
  };
  if (!c.structure_only)
    parts.push_back(formatted("{} of {} changed", with_commas(moved), counted(c.compared.size(), "compared tensor")));
  mention(c.names.only_in_a.size(), "only in A");
  mention(c.names.only_in_b.size(), "only in B");
  mention(c.mismatched.size(), "of another shape or dtype");
  mention(c.not_compared.size(), "not compared");
  mention(c.second.changed.size(), "renamed");
  return "Different: " + join(parts, ", ");
}

}  // namespace

report report_comparison(shared_comparison const& result) {
  report shown;
  shown.data = data_of(result);
  shown.sheet = [result] { return sheet_of(data_of(result)); };
  shown.charts = [result] { return charts_of(*result); };
  shown.tables = {moved_table(result), mismatch_table(result),
                  one_sided_table(result, "Only in A", result->names.only_in_a),
                  one_sided_table(result, "Only in B", result->names.only_in_b),
                  one_sided_table(result, "Not compared", result->not_compared)};
  shown.verdict = verdict_of(*result, shown.tables[0].rows);
  shown.mood = result->identical().value_or(true) ? tone::good : tone::neutral;
  shown.notes = {"A: " + result->inputs[0].path, "B: " + result->inputs[1].path};
  if (difference const& total = result->total; total.sums.changed != 0) {
    auto const real = [](double number) { return cell_text(number, cell_style::real); };
    shown.notes.push_back(formatted("In all: {} of {} changed; rel_l2 {}, max_abs {}, cosine {}",
                                    with_commas(total.sums.changed), counted(total.count, "value"),
                                    real(total.rel_l2()), real(total.max_abs()), real(total.cosine())));
  }
  return shown;
}

}  // namespace gpudiff
