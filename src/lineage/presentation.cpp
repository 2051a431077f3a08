#include "lineage/presentation.hpp"

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "lineage/tree.hpp"
#include "report/sheet.hpp"

namespace gpudiff::lineage {
namespace {

/// Further digits of an estimate would be noise, and a large matrix has a million of them.
double to_four_digits(double x) {
  if (x == 0 || !std::isfinite(x)) return x;
  double const scale = std::pow(10, 3 - std::floor(std::log10(std::abs(x))));
  return std::round(x * scale) / scale;
}

/// What deleting all but the first of each would free. Links to one file count once.
std::uint64_t bytes_of_duplicates(descent const& found) {
  std::map<std::string, std::uint64_t> sizes;
  std::vector<bool> is_duplicate(found.models.size());
  for (edge const& link : found.edges) {
    if (link.kind != edge_kind::duplicate) continue;
    is_duplicate[link.b] = true;
    sizes.insert(found.models[link.b].files.begin(), found.models[link.b].files.end());
  }
  for (std::size_t i = 0; i < found.models.size(); ++i) {
    for (auto const& [file, size] : found.models[i].files) {
      if (!is_duplicate[i]) sizes.erase(file);
    }
  }
  std::uint64_t bytes = 0;
  for (auto const& [file, size] : sizes) bytes += size;
  return bytes;
}

std::string relation_of(descent const& found, tree_line const& line) {
  if (line.link == nullptr) return {};
  edge const& link = *line.link;
  if (link.kind == edge_kind::duplicate) return "duplicate";
  if (link.b != line.model && link.is_directed) return "came first";
  if (link.kind == edge_kind::merge) {
    auto const describe = [&](parent const& one) {
      return (std::isnan(one.weight) ? "" : formatted("{:.2f} ", one.weight)) + found.models[one.model].path();
    };
    return "merge of " +
           join(vector_from(std::ranges::find(found.merges, link.b, &merged_model::model)->parents, describe), " + ");
  }
  if (link.kind == edge_kind::fine_tune && found.rel_l2(link) == 0) return "equal in the weights that both have";
  std::string const kind = link.kind == edge_kind::fine_tune ? "fine-tune"
                           : link.kind != edge_kind::subset  ? std::string{name_of(link.kind)}
                           : link.b == line.model            ? "some of its layers"
                                                             : "more layers";
  return link.is_directed ? kind : kind + ", direction unknown";
}

table tree_table(descent const& found, std::span<tree_line const> lines) {
  table tree = table_of_rows("Families", {{"family"}, {"model"}, {"relation"}, {"rel_l2", cell_style::real}},
                             vector_from(lines, [&](tree_line const& line) {
                               return array{line.link == nullptr ? std::to_string(found.families[line.model]) : "",
                                            line.branches + found.models[line.model].path(), relation_of(found, line),
                                            line.link == nullptr ? value{} : to_four_digits(found.rel_l2(*line.link))};
                             }));
  tree.brief_rows = 200;
  return tree;
}

std::vector<chart> charts_of(descent const& found) {
  constexpr std::size_t most_on_map = 120;
  std::vector<tree_line> const lines = lay_out_tree(found);
  std::vector<double> line_of(lines.size());
  for (std::size_t i = 0; i < lines.size(); ++i) line_of[lines[i].model] = static_cast<double>(i);
  chart tree{"Descent; a dashed line has no known direction", chart::kind::tree};
  for (tree_line const& line : lines) {
    if (line.link != nullptr && line.link->is_directed) tree.marked_columns.push_back(tree.rows.size());
    tree.rows.push_back(found.models[line.model].path());
    tree.columns.push_back(line.link == nullptr ? formatted("family {}", found.families[line.model])
                                                : relation_of(found, line));
    std::vector<double>& row = tree.values.emplace_back(1, static_cast<double>(line.depth));
    if (line.link != nullptr) row.push_back(line_of[line.link->a == line.model ? line.link->b : line.link->a]);
  }
  for (merged_model const& merge : found.merges) {
    std::vector<double>& row = tree.values[static_cast<std::size_t>(line_of[merge.model])];
    for (parent const& one : std::span{merge.parents}.subspan(1)) row.push_back(line_of[one.model]);
  }
  std::span<tree_line const> const shown = std::span{lines}.first(std::min(lines.size(), most_on_map));
  chart map{shown.size() == lines.size() ? "Distances" : formatted("Distances of the first {}", shown.size())};
  map.quantity = "Estimated rel_l2";
  for (tree_line const& a : shown) {
    map.rows.push_back(found.models[a.model].path());
    map.values.push_back(vector_from(shown, [&](tree_line const& b) { return found.rel_l2(a.model, b.model); }));
  }
  map.columns = map.rows;
  return {std::move(tree), std::move(map)};
}

object data_of(std::shared_ptr<descent const> const& found) {
  auto const path_of = [&](std::size_t model) { return found->models[model].path(); };
  array models;
  for (std::size_t i = 0; i < found->models.size(); ++i) {
    object described = found->models[i].described;
    described.add("family", found->families[i]);
    models.emplace_back(std::move(described));
  }
  auto const distances_from = [found](std::size_t a) {
    array row;
    for (std::size_t b = 0; b < found->models.size(); ++b) row.emplace_back(to_four_digits(found->rel_l2(a, b)));
    return row;
  };
  auto const describe_edge = [&](edge const& link) {
    return object{
        {"a", path_of(link.a)},       {"b", path_of(link.b)},         {"rel_l2", to_four_digits(found->rel_l2(link))},
        {"kind", name_of(link.kind)}, {"directed", link.is_directed}, {"why", link.why}};
  };
  auto const describe_merge = [&](merged_model const& merge) {
    return object{{"path", path_of(merge.model)},
                  {"parents", vector_from<value>(merge.parents, [&](parent const& one) {
                     return object{{"path", path_of(one.model)}, {"weight", to_four_digits(one.weight)}};
                   })}};
  };
  return {{"models", std::move(models)},
          {"distances", lazy_array{found->models.size(), distances_from}},
          {"edges", vector_from<value>(found->edges, describe_edge)},
          {"merges", vector_from<value>(found->merges, describe_merge)},
          {"duplicate_bytes", bytes_of_duplicates(*found)}};
}

}  // namespace

report report_of(std::shared_ptr<descent const> const& found, std::vector<unread_model> const& errors) {
  report result;
  result.data = data_of(found);
  result.data.add("errors", vector_from<value>(errors, [](unread_model const& one) {
                    return object{{"path", one.path}, {"error", one.message}};
                  }));
  std::vector<std::string> unread;
  for (sketched_model const& model : found->models) {
    for (std::string const& name : model.described["unread"].texts()) {
      if (!contains(unread, name)) unread.push_back(name);
    }
  }
  result.data.add("unread", unread);

  std::size_t const families = std::ranges::max(found->families);
  result.verdict = formatted("{} in {} {}", counted(found->models.size(), "model"), with_commas(families),
                             families == 1 ? "family" : "families");
  if (auto const count =
          static_cast<std::uint64_t>(std::ranges::count(found->edges, edge_kind::duplicate, &edge::kind))) {
    result.verdict += formatted("; {} {} {}", counted(count, "duplicate"), count == 1 ? "holds" : "hold",
                                human_bytes(result.data["duplicate_bytes"].if_count().value()));
  }
  if (!errors.empty()) {
    result.verdict += formatted("; {} more could not be read", with_commas(errors.size()));
    result.mood = tone::bad;
    result.check_failed = true;
  }
  result.notes.emplace_back(
      "Digests settle duplicates. All else is an estimate from sketches, which `gpudiff diff` can confirm.");
  result.tables.push_back(
      table_of_rows("Not read", {{"model"}, {"why"}}, vector_from(errors, [](unread_model const& one) {
                      return array{one.path, one.message};
                    })));
  result.tables.push_back(tree_table(*found, lay_out_tree(*found)));
  result.tables_above_charts = 1;
  result.charts = [found] { return charts_of(*found); };
  result.sheet = [edges = result.data["edges"]] {
    return sheet_of_records({"a", "b", "kind", "directed", "rel_l2", "why"}, {{edges}});
  };
  return result;
}

}  // namespace gpudiff::lineage
