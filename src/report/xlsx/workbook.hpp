#pragma once

#include <string>

#include "io/store.hpp"
#include "report/report.hpp"
#include "report/xlsx/repeated_rows.hpp"

namespace gpudiff {

/// The bytes of the workbook at `path`, or of a new one, with the table's rows added to its first sheet.
/// Every other part stays as it is. A file that is no workbook is an error, so that it is never replaced.
std::string workbook_with(store const& files, std::string const& path, table const& sheet,
                          repeated_rows repeats = repeated_rows::add);

}  // namespace gpudiff
