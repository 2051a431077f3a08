#include "report/writers.hpp"

#include <array>

#include "core/format.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "report/printable.hpp"

namespace gpudiff {
namespace {

constexpr std::string_view page_style =
#include "embedded/page_style.inc"
    ;
constexpr std::string_view page_script =
#include "embedded/page_script.inc"
    ;

std::string escaped(std::string const& text) {
  return replace_all(replace_all(replace_all(printable(text), "&", "&amp;"), "<", "&lt;"), ">", "&gt;");
}

value describe(table const& content) {
  constexpr std::array style_names{"text", "count", "real", "bytes", "percent", "histogram", "link"};
  array columns;
  for (column const& entry : content.columns) {
    columns.emplace_back(
        object{{"heading", entry.heading}, {"style", style_names.at(static_cast<std::size_t>(entry.style))}});
  }
  return object{{"title", content.title},
                {"caption", content.caption},
                {"columns", std::move(columns)},
                {"rows", lazy_array{content.rows, content.row}}};
}

value describe(chart const& content) {
  constexpr std::array kind_names{"map", "curves", "linear_curves", "strips", "tree"};
  array rows;
  for (std::vector<double> const& row : content.values)
    rows.emplace_back(
        vector_from<value>(row, [](double x) { return x == chart::not_finite ? value{"NaN"} : value{x}; }));
  return object{{"title", content.title},      {"kind", kind_names.at(static_cast<std::size_t>(content.form))},
                {"rows", content.rows},        {"columns", content.columns},
                {"values", std::move(rows)},   {"marked", content.marked_columns},
                {"quantity", content.quantity}};
}

}  // namespace

void write_html(report const& result, text_sink const& sink) {
  char const* const mood = result.mood == tone::good ? "good" : result.mood == tone::bad ? "bad" : "neutral";
  sink(
      formatted("<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
                "<meta name=\"viewport\" content=\"width=device-width\">\n"
                "<meta http-equiv=\"Content-Security-Policy\"\n"
                " content=\"default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
                "<title>gpudiff: {0}</title>\n<style>\n{1}</style></head>\n<body><h1 class=\"{2}\">{0}</h1>\n",
                escaped(result.verdict), page_style, mood));
  for (std::string const& note : result.notes) sink("<p>" + escaped(note) + "</p>\n");
  for (std::string const& warning : result.warnings)
    sink("<p class=\"warning\">Warning: " + escaped(warning) + "</p>\n");

  array tables;
  std::size_t above_charts = 0;
  for (std::size_t i = 0; i < result.tables.size(); ++i) {
    if (result.tables[i].rows != 0) tables.push_back(describe(result.tables[i]));
    if (i < result.tables_above_charts) above_charts = tables.size();
  }
  array charts;
  for (chart const& content : result.charts ? result.charts() : std::vector<chart>{})
    charts.push_back(describe(content));
  sink("<noscript>The tables and charts need JavaScript.</noscript>\n<script id=\"data\" type=\"application/json\">\n");
  // In JSON a `<` can only be inside a string, where this escape keeps it from ending the element.
  write_json(object{{"charts", std::move(charts)}, {"tables", std::move(tables)}, {"above_charts", above_charts}},
             [&](std::string_view text) { sink(replace_all(text, "<", "\\u003c")); });
  sink(formatted("</script>\n<script>\n{}</script></body></html>\n", page_script));
}

}  // namespace gpudiff
