#pragma once

#include <string>
#include <vector>

#include "report/report.hpp"

namespace gpudiff {

/// The texts of xl/sharedStrings.xml.
std::vector<std::string> read_shared_strings(std::string const& xml);

/// Puts the table's rows under those that a worksheet's XML has, matched by heading. New headings go on the right.
std::string append_to_worksheet(std::string const& xml, std::vector<std::string> const& shared_strings,
                                table const& sheet);

/// The `Target` of the first relationship whose `attribute` ends in `ending`; empty if there is none.
std::string relationship_target(std::string const& xml, char const* attribute, std::string const& ending);

/// The relationship id of a workbook's first sheet.
std::string first_sheet_id(std::string const& xml);

}  // namespace gpudiff
