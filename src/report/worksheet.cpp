#include "report/worksheet.hpp"

#include <algorithm>
#include <map>
#include <pugixml.hpp>
#include <sstream>

#include "core/contains.hpp"
#include "core/error.hpp"
#include "core/json_write.hpp"
#include "core/text.hpp"
#include "core/utf8.hpp"

namespace gpudiff {
namespace {

using pugi::xml_node;

constexpr std::size_t most_rows = 1'048'576;
constexpr std::size_t most_columns = 16'384;

/// Some writers put a namespace prefix on every name.
std::string_view local_name(std::string_view name) { return name.substr(name.find(':') + 1); }

xml_node descendant(xml_node parent, std::string_view name) {
  return parent.find_node([&](xml_node node) { return local_name(node.name()) == name; });
}

void load(pugi::xml_document& document, std::string const& xml) {
  pugi::xml_parse_result const result =
      document.load_buffer(xml.data(), xml.size(), pugi::parse_default | pugi::parse_ws_pcdata_single);
  if (!result) fail(errc::corrupt_file, "its XML is damaged: {}", result.description());
}

/// Plain, or in runs of rich text.
std::string string_item(xml_node item) {
  std::string text;
  for (xml_node const part : item.children()) {
    if (local_name(part.name()) == "t") text += part.child_value();
    if (local_name(part.name()) == "r") text += descendant(part, "t").child_value();
  }
  return text;
}

std::string column_letters(std::size_t column) {
  std::string letters;
  for (++column; column != 0; column = (column - 1) / 26)
    letters.insert(letters.begin(), static_cast<char>('A' + (column - 1) % 26));
  return letters;
}

/// A cell without a reference follows the one before it.
std::size_t column_of(xml_node cell, std::size_t next) {
  std::size_t number = 0;
  for (char const* c = cell.attribute("r").value(); *c >= 'A' && *c <= 'Z' && number <= most_columns; ++c)
    number = 26 * number + static_cast<std::size_t>(*c - 'A') + 1;
  return number == 0 ? next : number - 1;
}

/// With the format's own escapes for what XML cannot hold, and within Excel's limit for a cell.
std::string storable(std::string_view text) {
  constexpr std::size_t longest = 32'000;
  std::string stored;
  while (!text.empty() && stored.size() < longest) {
    bool const looks_escaped = text.starts_with("_x") && text.size() >= 7 && text[6] == '_';
    char32_t const c = take_character(text).value_or(replacement_character);
    if (looks_escaped || (c < 0x20 && c != '\t' && c != '\n') || c == 0xFFFE || c == 0xFFFF) {
      stored += formatted("_x{:04X}_", static_cast<unsigned>(c));
    } else {
      append_character(stored, c);
    }
  }
  return stored;
}

class worksheet {
 public:
  worksheet(std::string const& xml, std::vector<std::string> const& shared_strings) : shared_strings_{shared_strings} {
    load(document_, xml);
    data_ = descendant(document_, "sheetData");
    if (data_.empty()) fail(errc::unsupported, "its first sheet holds no cells; it may be a chart");
    prefix_ = replace_all(data_.name(), "sheetData", "");
    std::size_t number = 0;
    for (xml_node row : data_.children()) {
      number = row.attribute("r").as_ullong(number + 1);
      rows_[number] = row;
      if (!row.attribute("r")) row.append_attribute("r") = number;
      if (!descendant(row, "v").empty() || !descendant(row, "is").empty() || !descendant(row, "f").empty())
        last_used_ = number;
    }
  }

  std::string append(table const& sheet) {
    std::vector<std::size_t> const columns = place_headings(sheet);
    if (last_used_ + sheet.rows > most_rows)
      fail(errc::unsupported, "a sheet holds at most {} rows; write a .csv", with_commas(most_rows));
    std::vector<std::size_t> order(columns.size());
    for (std::size_t i = 0; i < order.size(); ++i) order[i] = i;
    std::sort(order.begin(), order.end(), [&](std::size_t a, std::size_t b) { return columns[a] < columns[b]; });
    // Rows that are formatted but empty are filled in place. The rest are written as text, a tenth of a tree's size.
    std::size_t const last_present = rows_.rbegin()->first;
    std::string tail;
    for (std::size_t i = 0; i < sheet.rows; ++i) {
      array const cells = sheet.row(i);
      std::size_t const number = last_used_ + 1 + i;
      if (number > last_present) tail += formatted(R"(<{}row r="{}">)", prefix_, number);
      for (std::size_t const k : order) {
        if (cells[k].is_null()) continue;
        number > last_present ? static_cast<void>(tail += cell_xml(number, columns[k], cells[k]))
                              : set_cell(number, columns[k], cells[k]);
      }
      if (number > last_present) tail += formatted("</{}row>", prefix_);
    }
    xml_node const extent = descendant(document_, "dimension");
    extent.attribute("ref") = formatted("A1:{}{}", column_letters(std::max(widest_, columns[order.back()])),
                                        std::max(last_present, last_used_ + sheet.rows))
                                  .c_str();
    std::ostringstream out;
    document_.save(out, "", pugi::format_raw);
    std::string xml = out.str();
    return xml.insert(xml.rfind(formatted("</{}sheetData>", prefix_)), tail);
  }

 private:
  [[nodiscard]] std::map<std::size_t, std::string> texts_of(xml_node row) {
    std::map<std::size_t, std::string> texts;
    std::size_t column = 0;
    for (xml_node const cell : row.children()) {
      column = column_of(cell, column);
      xml_node const stored = descendant(cell, "v");
      std::string text = stored.empty() ? string_item(descendant(cell, "is")) : stored.child_value();
      if (std::string_view{cell.attribute("t").value()} == "s" && stored.text().as_ullong() < shared_strings_.size())
        text = shared_strings_[stored.text().as_ullong()];
      if (!text.empty() || !descendant(cell, "f").empty()) texts[column] = text;
      ++column;
    }
    return texts;
  }

  /// The heading is the first row that has one of ours, since a title may stand above it; else the first row in use.
  std::vector<std::size_t> place_headings(table const& sheet) {
    std::vector<std::string> wanted;
    for (column const& entry : sheet.columns) wanted.push_back(storable(entry.heading));
    std::size_t heading_row = 0;
    std::size_t first_used = 0;
    std::size_t next_column = 0;
    for (auto const& [number, row] : rows_) {
      for (auto const& [column, text] : texts_of(row)) {
        first_used = first_used == 0 ? number : first_used;
        if (heading_row == 0 && contains(wanted, text)) heading_row = number;
        next_column = std::max(next_column, column + 1);
      }
    }
    widest_ = next_column - std::min<std::size_t>(next_column, 1);
    heading_row = heading_row != 0 ? heading_row : std::max<std::size_t>(first_used, 1);
    last_used_ = std::max(last_used_, heading_row);
    std::map<std::size_t, std::string> unused = texts_of(row_numbered(heading_row));
    std::vector<std::size_t> columns;
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      auto const found =
          std::find_if(unused.begin(), unused.end(), [&](auto const& entry) { return entry.second == wanted[i]; });
      columns.push_back(found != unused.end() ? found->first : next_column++);
      found != unused.end() ? static_cast<void>(unused.erase(found))
                            : set_cell(heading_row, columns.back(), sheet.columns[i].heading);
    }
    if (next_column > most_columns)
      fail(errc::unsupported, "a sheet holds at most {} columns; write a .csv", with_commas(most_columns));
    return columns;
  }

  xml_node row_numbered(std::size_t number) {
    auto const next = rows_.lower_bound(number);
    if (next != rows_.end() && next->first == number) return next->second;
    std::string const name = prefix_ + "row";
    xml_node row =
        next != rows_.end() ? data_.insert_child_before(name.c_str(), next->second) : data_.append_child(name.c_str());
    row.append_attribute("r") = number;
    return rows_[number] = row;
  }

  /// Into a place that holds no value. A style that it has stays.
  void set_cell(std::size_t number, std::size_t column, value const& content) {
    xml_node row = row_numbered(number);
    row.remove_attribute("spans");
    xml_node next = row.first_child();
    std::size_t at = column_of(next, 0);
    for (; !next.empty() && at < column; at = column_of(next, at + 1)) next = next.next_sibling();
    std::string const xml = cell_xml(number, column, content);
    row.append_buffer(xml.data(), xml.size(), pugi::parse_default | pugi::parse_ws_pcdata_single);
    if (next.empty()) return;
    xml_node cell = row.insert_move_before(row.last_child(), next);
    if (at != column) return;
    if (!next.attribute("s").empty()) cell.append_copy(next.attribute("s"));
    row.remove_child(next);
  }

  /// An inline string is text whatever it starts with.
  [[nodiscard]] std::string cell_xml(std::size_t number, std::size_t column, value const& content) const {
    std::string const start = formatted(R"(<{}c r="{}{}")", prefix_, column_letters(column), number);
    if (content.if_number()) return formatted("{1}><{0}v>{2}</{0}v></{0}c>", prefix_, start, to_json(content));
    std::string const text =
        replace_all(replace_all(replace_all(storable(plain_text(content)), "&", "&amp;"), "<", "&lt;"), ">", "&gt;");
    return formatted(R"({1} t="inlineStr"><{0}is><{0}t xml:space="preserve">{2}</{0}t></{0}is></{0}c>)", prefix_, start,
                     text);
  }

  std::vector<std::string> const& shared_strings_;
  pugi::xml_document document_;
  xml_node data_;
  std::string prefix_;
  std::map<std::size_t, xml_node> rows_;
  std::size_t last_used_ = 0;
  std::size_t widest_ = 0;
};

}  // namespace

std::vector<std::string> read_shared_strings(std::string const& xml) {
  pugi::xml_document document;
  load(document, xml);
  std::vector<std::string> texts;
  for (xml_node const item : document.document_element().children()) texts.push_back(string_item(item));
  return texts;
}

std::string append_to_worksheet(std::string const& xml, std::vector<std::string> const& shared_strings,
                                table const& sheet) {
  return worksheet{xml, shared_strings}.append(sheet);
}

std::string relationship_target(std::string const& xml, char const* attribute, std::string const& ending) {
  pugi::xml_document document;
  load(document, xml);
  auto const matches = [&](xml_node node) {
    return std::string_view{node.attribute(attribute).value()}.ends_with(ending);
  };
  return document.document_element().find_child(matches).attribute("Target").value();
}

std::string first_sheet_id(std::string const& xml) {
  pugi::xml_document document;
  load(document, xml);
  return descendant(document, "sheet")
      .find_attribute([](pugi::xml_attribute a) { return local_name(a.name()) == "id"; })
      .value();
}

}  // namespace gpudiff
