#pragma once

#include <pugixml.hpp>
#include <string>
#include <vector>

#include "core/value.hpp"

// The small pieces of SpreadsheetML: names, cells and the parts that lead to a sheet.
namespace gpudiff::sheet_xml {

constexpr std::size_t most_rows = 1'048'576;
constexpr std::size_t most_columns = 16'384;

/// `is_fragment` allows any number of top elements.
void load(pugi::xml_document& document, std::string const& xml, bool is_fragment = false);
std::string text_of(pugi::xml_document const& document, bool has_declaration);
/// By its name without a namespace prefix.
pugi::xml_node descendant(pugi::xml_node parent, std::string_view name);

/// Plain, or in runs of rich text.
std::string string_item(pugi::xml_node item);
std::string column_letters(std::size_t column);
/// A cell without a reference follows the one before it.
std::size_t column_of(pugi::xml_node cell, std::size_t next);
/// With the format's own escapes for what XML cannot hold, and within Excel's limit for a cell.
std::string storable(std::string_view text);
/// An inline string is text whatever it starts with.
std::string cell_xml(std::string const& prefix, std::size_t number, std::size_t column, value const& content);

/// The texts of xl/sharedStrings.xml.
std::vector<std::string> read_shared_strings(std::string const& xml);
/// The `Target` of the first relationship whose `attribute` ends in `ending`; empty if there is none.
std::string relationship_target(std::string const& xml, char const* attribute, std::string const& ending);
/// The relationship id of a workbook's first sheet.
std::string first_sheet_id(std::string const& xml);

}  // namespace gpudiff::sheet_xml
