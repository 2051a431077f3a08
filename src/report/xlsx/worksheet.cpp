#include "report/xlsx/worksheet.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "core/error.hpp"
#include "report/xlsx/sheet_survey.hpp"
#include "report/xlsx/sheet_xml.hpp"

namespace gpudiff {
namespace {

using pugi::xml_node;
using sheet_xml::column_of;

/// A batch of rows, some of whose cells are to be filled.
class edited_rows {
 public:
  /// `number` is that of the row before the batch.
  edited_rows(std::string const& xml, std::string prefix, std::size_t number) : prefix_{std::move(prefix)} {
    sheet_xml::load(data_, xml, true);
    for (xml_node row : data_.children()) {
      if (row.type() != pugi::node_element) continue;
      number = row.attribute("r").as_ullong(number + 1);
      rows_[number] = row;
      if (!row.attribute("r")) row.append_attribute("r") = number;
    }
  }

  /// Into a place that holds no value. A style that it has stays.
  void set_cell(std::size_t number, std::size_t column, value const& content) {
    xml_node row = row_numbered(number);
    row.remove_attribute("spans");
    xml_node next = row.first_child();
    std::size_t at = column_of(next, 0);
    for (; !next.empty() && at < column; at = column_of(next, at + 1)) next = next.next_sibling();
    std::string const xml = sheet_xml::cell_xml(prefix_, number, column, content);
    row.append_buffer(xml.data(), xml.size(), pugi::parse_default | pugi::parse_ws_pcdata_single);
    if (next.empty()) return;
    xml_node cell = row.insert_move_before(row.last_child(), next);
    if (at != column) return;
    if (!next.attribute("s").empty()) cell.append_copy(next.attribute("s"));
    row.remove_child(next);
  }

  [[nodiscard]] std::string text() const { return sheet_xml::text_of(data_, false); }

 private:
  xml_node row_numbered(std::size_t number) {
    auto const next = rows_.lower_bound(number);
    if (next != rows_.end() && next->first == number) return next->second;
    std::string const name = prefix_ + "row";
    xml_node row =
        next != rows_.end() ? data_.insert_child_before(name.c_str(), next->second) : data_.append_child(name.c_str());
    row.append_attribute("r") = number;
    return rows_[number] = row;
  }

  pugi::xml_document data_;
  std::string prefix_;
  std::map<std::size_t, xml_node> rows_;
};

/// The document before and after its rows, with its new extent.
std::pair<std::string, std::string> ends_of_sheet(sheet_survey const& place, std::size_t last_row) {
  std::size_t const width = std::max(place.width, *std::ranges::max_element(place.columns) + 1);
  if (last_row > sheet_xml::most_rows)
    fail(errc::unsupported, "a sheet holds at most {} rows; write a .csv", with_commas(sheet_xml::most_rows));
  if (width > sheet_xml::most_columns)
    fail(errc::unsupported, "a sheet holds at most {} columns; write a .csv", with_commas(sheet_xml::most_columns));
  pugi::xml_document document;
  sheet_xml::load(document, place.skeleton);
  sheet_xml::descendant(document, "dimension").attribute("ref") =
      formatted("A1:{}{}", sheet_xml::column_letters(width - 1), last_row).c_str();
  constexpr char const* marker = "<!--rows-->";  // Loading has dropped the file's own comments.
  sheet_xml::descendant(document, "sheetData").append_child(pugi::node_comment).set_value("rows");
  std::string const xml = sheet_xml::text_of(document, true);
  std::size_t const at = xml.find(marker);
  if (at == std::string::npos) fail(errc::unsupported, "its first sheet holds no cells; it may be a chart");
  return {xml.substr(0, at), xml.substr(at + std::string_view{marker}.size())};
}

}  // namespace

void append_to_worksheet(workbook_part const& xml, std::vector<std::string> const& shared_strings, table const& sheet,
                         repeated_rows repeats, std::function<void(std::string_view)> const& sink) {
  sheet_survey const place = survey_sheet(xml, shared_strings, sheet, repeats);
  std::size_t const last_new = place.last_used + place.rows.size();
  auto const [head, tail] = ends_of_sheet(place, std::max(last_new, place.batch_ends.back()));
  std::vector<std::size_t> order(place.columns.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t k) { return place.columns[k]; });
  auto const for_cells_of = [&](std::size_t number, auto const& visit) {
    array const cells = sheet.row(place.rows[number - place.last_used - 1]);
    for (std::size_t const k : order) {
      if (!cells[k].is_null()) visit(place.columns[k], cells[k]);
    }
  };

  sink(head);
  row_batches batches{xml};
  std::string const& prefix = batches.prefix();
  std::size_t done = 0;
  for (std::size_t const present : place.batch_ends) {
    std::string const rows = batches.next().value_or("");
    // An empty sheet has yet to get its heading row.
    std::size_t const end = present == place.batch_ends.back() ? std::max(present, place.heading_row) : present;
    bool const has_headings = done < place.heading_row && place.heading_row <= end;
    if (has_headings || end > place.last_used) {
      edited_rows edited{rows, prefix, done};
      for (std::size_t const k : order) {
        if (has_headings && place.columns[k] >= place.width)
          edited.set_cell(place.heading_row, place.columns[k], sheet.columns[k].heading);
      }
      // Rows that are formatted but empty are filled in place.
      for (std::size_t number = std::max(done, place.last_used) + 1; number <= std::min(end, last_new); ++number)
        for_cells_of(number, [&](std::size_t at, value const& cell) { edited.set_cell(number, at, cell); });
      sink(edited.text());
    } else {
      sink(rows);
    }
    done = end;
  }
  for (std::size_t number = done + 1; number <= last_new; ++number) {
    std::string row = formatted(R"(<{}row r="{}">)", prefix, number);
    for_cells_of(number,
                 [&](std::size_t at, value const& cell) { row += sheet_xml::cell_xml(prefix, number, at, cell); });
    sink(row + formatted("</{}row>", prefix));
  }
  sink(tail);
}

}  // namespace gpudiff
