#pragma once

#include <string>
#include <vector>

#include "report/report.hpp"
#include "report/xlsx/repeated_rows.hpp"
#include "report/xlsx/row_batches.hpp"

namespace gpudiff {

/// Where a table goes in a worksheet. Rows count from 1, and columns from 0.
struct sheet_survey {
  std::size_t heading_row = 0, last_used = 0;
  /// The number of the last row in each batch. Rows that are formatted but empty may follow those in use.
  std::vector<std::size_t> batch_ends;
  /// Those from `width` on are new.
  std::vector<std::size_t> columns;
  std::size_t width = 0;
  /// The table's rows that are to be added.
  std::vector<std::size_t> rows;
  std::string skeleton;
};

/// The heading is the first row that has one of the table's, since a title may stand above it; else the first in use.
sheet_survey survey_sheet(workbook_part const& xml, std::vector<std::string> const& shared_strings, table const& sheet,
                          repeated_rows repeats);

}  // namespace gpudiff
