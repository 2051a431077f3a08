#include "ops/inside/inside.hpp"

#include <algorithm>
#include <cmath>

#include "core/json.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"

namespace gpudiff {
namespace {

double relative_change(kernels::row_sums const& sums) { return std::sqrt(sums.dd / sums.aa); }

double rms_of_part(kernels::row_sums const& sums, inside_summary const& summary, std::uint64_t values) {
  return std::sqrt(sums.aa * static_cast<double>(summary.parts.count) / static_cast<double>(values));
}

template <typename Figures>
object describe_inside(inside_summary const& summary, char const* count_key, Figures const& add_figures) {
  array top = vector_from<value>(summary.top, [&](inside_summary::part const& one) {
    object described{{"index", one.index}};
    add_figures(described, one.sums);
    if (one.label) described.add("label", *one.label);
    return described;
  });
  return {{"by", name_of(summary.parts.kind)},
          {"parts", summary.parts.count},
          {count_key, summary.counted},
          {"top", std::move(top)}};
}

/// Those with a NaN or an infinity, then tokens and experts, which say most, then heads and rows. Vectors are left to
/// the report's data.
void order_for_people(std::vector<named_summary>& tensors) {
  std::erase_if(tensors,
                [](named_summary const& one) { return one.entry->dims.size() < 2 || one.summary->parts.count < 2; });
  std::ranges::stable_sort(tensors, {}, [](named_summary const& one) {
    part_kind const kind = one.summary->parts.kind;
    return std::tuple{!contains(one.summary->profile, chart::not_finite), kind == part_kind::row,
                      kind == part_kind::head};
  });
}

std::string first_of_top(inside_summary const& summary) {
  std::vector<std::string> shown;
  for (inside_summary::part const& one : std::span{summary.top}.first(std::min<std::size_t>(3, summary.top.size())))
    shown.push_back(std::to_string(one.index) + (one.label ? " " + to_json(*one.label) : ""));
  return join(shown, ", ");
}

template <typename Size>
table inside_table(std::string title, std::array<char const*, 3> const& headings,
                   std::vector<named_summary> const& tensors, Size const& size_of) {
  using enum cell_style;
  return table_of_rows(std::move(title),
                       {{"tensor"}, {"by"}, {"parts", count}, {headings[0], count}, {headings[1]}, {headings[2], real}},
                       vector_from(tensors, [&](named_summary const& one) {
                         inside_summary const& summary = *one.summary;
                         return array{one.entry->name,       name_of(summary.parts.kind),
                                      summary.parts.count,   summary.counted,
                                      first_of_top(summary), summary.top.empty() ? value{} : value{size_of(one)}};
                       }));
}

}  // namespace

object describe_change_inside(inside_summary const& summary) {
  return describe_inside(summary, "changed", [](object& described, kernels::row_sums const& sums) {
    described.add("l2", std::sqrt(sums.dd));
    described.add("rel_l2", relative_change(sums));
  });
}

object describe_sizes_inside(inside_summary const& summary, std::uint64_t values) {
  return describe_inside(summary, "dead", [&](object& described, kernels::row_sums const& sums) {
    described.add("rms", rms_of_part(sums, summary, values));
  });
}

table table_of_changes_inside(std::vector<named_summary> tensors) {
  order_for_people(tensors);
  return inside_table("Inside", {"changed", "moved most", "rel_l2 of the first"}, tensors,
                      [](named_summary const& one) { return relative_change(one.summary->top[0].sums); });
}

table table_of_sizes_inside(std::string title, std::vector<named_summary> tensors) {
  order_for_people(tensors);
  std::stable_partition(tensors.begin(), tensors.end(),
                        [](named_summary const& one) { return one.summary->counted != 0; });
  return inside_table(std::move(title), {"dead", "largest", "rms of the first"}, tensors, [](named_summary const& one) {
    return rms_of_part(one.summary->top[0].sums, *one.summary, one.entry->count());
  });
}

chart chart_of_insides(std::string title, std::string quantity, std::vector<named_summary> tensors) {
  constexpr std::size_t most_strips = 40;
  order_for_people(tensors);
  chart strips{.title = std::move(title), .form = chart::kind::strips, .quantity = std::move(quantity)};
  if (tensors.size() > most_strips)
    strips.title += formatted(": the first {} of {}", most_strips, with_commas(tensors.size()));
  tensors.resize(std::min(tensors.size(), most_strips));
  for (auto const& [entry, summary] : tensors) {
    strips.rows.push_back(entry->name);
    strips.columns.push_back(counted(summary->parts.count, name_of(summary->parts.kind)));
    strips.values.push_back(summary->profile);
  }
  return strips;
}

}  // namespace gpudiff
