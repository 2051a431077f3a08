#pragma once

#include <functional>
#include <limits>
#include <string>
#include <vector>

#include "core/value.hpp"

namespace gpudiff {

/// How a column's numbers are shown to a person. Files for programs always get the whole number.
/// Only a page shows the last two.
enum class cell_style { text, count, real, bytes, percent, histogram, link };

struct column {
  std::string heading;
  cell_style style = cell_style::text;
};

/// Rows are made as they are rendered, most important first.
struct table {
  std::string title;
  std::vector<column> columns;
  std::size_t rows = 0;
  std::function<array(std::size_t)> row;
  /// How many rows a terminal gets without --all.
  std::size_t brief_rows = 20;
  /// What its columns mean. Only a page shows it.
  std::string caption{};
};

table table_of_rows(std::string title, std::vector<column> columns, std::vector<array> rows);
table table_of_names(std::string title, std::vector<std::string> const& names);

/// Numbers by row and column, NaN where there is none: a heat map, or a curve for each row. The scale is logarithmic,
/// for positive numbers, but in `linear_curves`. `strips` are a map whose rows have any number of cells, and each one
/// of `columns` to say what they are. A `tree` has such a column for each row too. A row's numbers are its depth and
/// the rows of its parents, and it is marked if it is known to come from the first of those.
struct chart {
  enum class kind { map, curves, linear_curves, strips, tree };
  /// Stands for a number that a NaN or an infinity has spoiled.
  static constexpr double not_finite = std::numeric_limits<double>::infinity();

  std::string title;
  kind form = kind::map;
  std::vector<std::string> rows{};
  std::vector<std::string> columns{};
  std::vector<std::vector<double>> values{};
  std::vector<std::uint64_t> marked_columns{};
  /// For the legend. A page's maps and strips have one quantity and one scale of colours.
  std::string quantity{};
};

/// A gauge for Prometheus.
struct gauge {
  std::string name;
  std::string help;
  object labels;
  double number;
};

/// One thing that a check judged, for JUnit.
struct test_case {
  enum class outcome { passed, failed, error, skipped };

  std::string group;
  std::string name;
  outcome ending = outcome::passed;
  /// The first is the reason.
  std::vector<std::string> lines{};
};

enum class tone { neutral, good, bad };

/// One result in two forms: `data` for programs, the rest for people.
struct report {
  object data;
  std::vector<std::string> warnings;

  std::string verdict;
  tone mood = tone::neutral;
  std::vector<std::string> notes;
  std::vector<table> tables;
  /// How many of them a page shows before its charts.
  std::size_t tables_above_charts = 0;
  /// Made only if a page is written.
  std::function<std::vector<chart>()> charts;
  /// The one table of a CSV file or a workbook, made only if one is written.
  std::function<table()> sheet;
  /// For a monitoring system, made only if it asks. Without `cases`, the whole check is one.
  std::function<std::vector<gauge>()> gauges;
  std::function<std::vector<test_case>()> cases;
  /// Lines for another program, which take the place of the text for people.
  std::optional<std::vector<std::string>> listing;

  /// A check that was asked for failed: exit status 1.
  bool check_failed = false;
  /// How many threads may render it.
  unsigned threads = 1;
};

/// A cell as a person reads it. Text from files is returned as it is, for the renderer to escape.
std::string cell_text(value const& cell, cell_style style);

}  // namespace gpudiff
