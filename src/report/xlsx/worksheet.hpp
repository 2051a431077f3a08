#pragma once

#include <functional>
#include <string>
#include <vector>

#include "report/report.hpp"
#include "report/xlsx/repeated_rows.hpp"
#include "report/xlsx/row_batches.hpp"

namespace gpudiff {

/// Gives `sink` a worksheet's XML with the table's rows under those that it has, matched by heading. New headings go on
/// the right.
void append_to_worksheet(workbook_part const& xml, std::vector<std::string> const& shared_strings, table const& sheet,
                         repeated_rows repeats, std::function<void(std::string_view)> const& sink);

}  // namespace gpudiff
