#include "report/xlsx/sheet_survey.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <numeric>

#include "core/error.hpp"
#include "core/json.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "report/xlsx/sheet_xml.hpp"

namespace gpudiff {
namespace {

using texts_by_column = std::map<std::size_t, std::string>;

std::string loose_heading(std::string const& text) { return lower_case(trimmed(text)); }

/// A spreadsheet program keeps fewer digits when it saves.
std::string comparable(std::string const& text) {
  char* end = nullptr;
  double const number = std::strtod(text.c_str(), &end);
  return (text.empty() || *end != '\0' ? text : formatted("{:.11g}", number)) + '\0';
}

class surveyor {
 public:
  surveyor(std::vector<std::string> const& shared_strings, table const& sheet, repeated_rows repeats)
      : shared_strings_{shared_strings}, sheet_{sheet}, repeats_{repeats} {
    for (column const& entry : sheet.columns) {
      wanted_.push_back(sheet_xml::storable(entry.heading));
      loosely_wanted_.push_back(loose_heading(wanted_.back()));
    }
    for (std::size_t i = 0; repeats != repeated_rows::add && i < sheet.rows; ++i) {
      std::string cells;
      for (value const& cell : sheet.row(i))
        cells += comparable(cell.is_null() ? "" : sheet_xml::storable(plain_text(cell)));
      unseen_.emplace(std::hash<std::string>{}(cells), i);
    }
  }

  sheet_survey run(workbook_part const& xml) {
    row_batches batches{xml};
    std::size_t number = 0;
    while (std::optional<std::string> const rows = batches.next()) {
      pugi::xml_document batch;
      sheet_xml::load(batch, *rows, true);
      for (pugi::xml_node const row : batch.children()) {
        if (row.type() != pugi::node_element) continue;
        std::size_t const next = row.attribute("r").as_ullong(number + 1);
        if (next <= number || next > sheet_xml::most_rows) fail(errc::corrupt_file, "its rows are out of order");
        take_row(number = next, row);
      }
      found_.batch_ends.push_back(number);
    }
    found_.skeleton = batches.skeleton();
    if (found_.heading_row == 0) take_headings(std::max<std::size_t>(first_used_, 1), {});
    found_.last_used = std::max(found_.last_used, found_.heading_row);
    std::size_t next_column = found_.width;
    for (std::optional<std::size_t> const& known : known_columns_)
      found_.columns.push_back(known ? *known : next_column++);
    choose_rows();
    return std::move(found_);
  }

 private:
  [[nodiscard]] texts_by_column texts_of(pugi::xml_node row) const {
    using sheet_xml::descendant;
    texts_by_column texts;
    std::size_t column = 0;
    for (pugi::xml_node const cell : row.children()) {
      column = sheet_xml::column_of(cell, column);
      pugi::xml_node const stored = descendant(cell, "v");
      std::string text = stored.empty() ? sheet_xml::string_item(descendant(cell, "is")) : stored.child_value();
      if (std::string_view{cell.attribute("t").value()} == "s" && stored.text().as_ullong() < shared_strings_.size())
        text = shared_strings_[stored.text().as_ullong()];
      if (!text.empty() || !descendant(cell, "f").empty()) texts[column] = text;
      ++column;
    }
    return texts;
  }

  void take_row(std::size_t number, pugi::xml_node row) {
    texts_by_column texts = texts_of(row);
    if (texts.empty()) return;
    found_.last_used = number;
    found_.width = std::max(found_.width, texts.rbegin()->first + 1);
    if (first_used_ == 0) first_used_ = number;
    if (found_.heading_row == 0) {
      auto const is_ours = [&](auto const& entry) { return contains(loosely_wanted_, loose_heading(entry.second)); };
      if (std::ranges::any_of(texts, is_ours)) take_headings(number, std::move(texts));
    } else if (!unseen_.empty()) {
      std::string cells;
      for (std::optional<std::size_t> const& known : known_columns_) cells += comparable(known ? texts[*known] : "");
      if (auto const same = unseen_.find(std::hash<std::string>{}(cells)); same != unseen_.end()) unseen_.erase(same);
    }
  }

  /// Exact matches first, since two inputs' names may differ only in case.
  void take_headings(std::size_t number, texts_by_column unused) {
    found_.heading_row = number;
    known_columns_.resize(wanted_.size());
    for (bool const is_exact : {true, false}) {
      for (std::size_t i = 0; i < wanted_.size(); ++i) {
        if (known_columns_[i]) continue;
        auto const match = std::ranges::find_if(unused, [&](auto const& entry) {
          return is_exact ? entry.second == wanted_[i] : loose_heading(entry.second) == loosely_wanted_[i];
        });
        if (match != unused.end()) known_columns_[i] = unused.extract(match).key();
      }
    }
  }

  void choose_rows() {
    if (repeats_ == repeated_rows::skip_each) {
      for (auto const& [hash, i] : unseen_) found_.rows.push_back(i);
      std::ranges::sort(found_.rows);
    } else if (repeats_ == repeated_rows::add || !unseen_.empty()) {
      found_.rows.resize(sheet_.rows);
      std::iota(found_.rows.begin(), found_.rows.end(), 0);
    }
  }

  std::vector<std::string> const& shared_strings_;
  table const& sheet_;
  repeated_rows repeats_;
  std::vector<std::string> wanted_, loosely_wanted_;
  std::vector<std::optional<std::size_t>> known_columns_;
  /// The table's rows that the sheet has not shown so far, by the hash of their cells.
  std::multimap<std::size_t, std::size_t> unseen_;
  std::size_t first_used_ = 0;
  sheet_survey found_;
};

}  // namespace

sheet_survey survey_sheet(workbook_part const& xml, std::vector<std::string> const& shared_strings, table const& sheet,
                          repeated_rows repeats) {
  return surveyor{shared_strings, sheet, repeats}.run(xml);
}

}  // namespace gpudiff
