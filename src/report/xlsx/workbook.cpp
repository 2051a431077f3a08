#include "report/xlsx/workbook.hpp"

#include <algorithm>
#include <map>

#include "formats/zip/read.hpp"
#include "formats/zip/write.hpp"
#include "io/paths.hpp"
#include "report/xlsx/sheet_xml.hpp"
#include "report/xlsx/worksheet.hpp"

namespace gpudiff {
namespace {

using package = std::map<std::string, workbook_part>;

constexpr std::uint64_t largest_part = 2'000'000'000;

std::map<std::string, std::string> empty_workbook() {
  std::string const schemas = "http://schemas.openxmlformats.org/";
  std::string const main = schemas + "spreadsheetml/2006/main";
  std::string const relations = schemas + "officeDocument/2006/relationships";
  auto const relationship = [&](char const* type, char const* target) {
    return formatted(
        R"(<Relationships xmlns="{}package/2006/relationships"><Relationship Id="rId1" Type="{}/{}" Target="{}"/></Relationships>)",
        schemas, relations, type, target);
  };
  return {{"[Content_Types].xml",
           formatted(R"(<Types xmlns="{0}package/2006/content-types">)"
                     R"(<Default Extension="rels" ContentType="{1}package.relationships+xml"/>)"
                     R"(<Default Extension="xml" ContentType="application/xml"/>)"
                     R"(<Override PartName="/xl/workbook.xml" ContentType="{1}{2}sheet.main+xml"/>)"
                     R"(<Override PartName="/xl/worksheets/sheet1.xml" ContentType="{1}{2}worksheet+xml"/></Types>)",
                     schemas, "application/vnd.openxmlformats-", "officedocument.spreadsheetml.")},
          {"_rels/.rels", relationship("officeDocument", "xl/workbook.xml")},
          {"xl/_rels/workbook.xml.rels", relationship("worksheet", "worksheets/sheet1.xml")},
          {"xl/workbook.xml", formatted(R"(<workbook xmlns="{}" xmlns:r="{}"><bookViews><workbookView/></bookViews>)"
                                        R"(<sheets><sheet name="Sheet1" sheetId="1" r:id="rId1"/></sheets></workbook>)",
                                        main, relations)},
          {"xl/worksheets/sheet1.xml",
           formatted(
               R"(<worksheet xmlns="{}"><dimension ref="A1"/><sheetViews><sheetView workbookViewId="0">)"
               R"(<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/></sheetView></sheetViews>)"
               R"(<cols><col min="2" max="2" width="48" customWidth="1"/></cols><sheetData/></worksheet>)",
               main)}};
}

package read_package(store const& files, std::string const& path) {
  package parts;
  if (files.status(path).value_or(file_status{}).size == 0) {
    for (auto const& [name, content] : empty_workbook()) parts[name] = {in_memory(content), content.size()};
    return parts;
  }
  auto const file = files.open(path);
  if (file->size() < 4 || whole_file(file).read(0, 4) != "PK\x03\x04")
    fail(errc::corrupt_file, "it is not an .xlsx file, or it has a password");
  zip::archive const records{whole_file(file), file->size()};
  for (zip::entry const& record : records.entries()) {
    if (!record.name.ends_with('/')) parts[record.name] = {records.open(record), record.size};
  }
  return parts;
}

workbook_part const& part(package const& parts, std::string const& folder, std::string const& target) {
  auto const found = parts.find(target.starts_with('/') ? target.substr(1) : join_path(folder, target));
  if (found == parts.end()) fail(errc::corrupt_file, "it lacks the part '{}'", target);
  return found->second;
}

std::string text_of_part(package const& parts, std::string const& folder, std::string const& target) {
  workbook_part const& found = part(parts, folder, target);
  if (found.size > largest_part)
    fail(errc::unsupported, "its part '{}' is larger than the limit of {}", target, human_bytes(largest_part));
  return found.data.read(0, found.size);
}

struct first_sheet {
  workbook_part const* xml;
  std::vector<std::string> shared_strings;
};

first_sheet find_first_sheet(package const& parts) {
  using sheet_xml::relationship_target;
  std::string book = relationship_target(text_of_part(parts, "", "_rels/.rels"), "Type", "/officeDocument");
  if (book.starts_with('/')) book.erase(0, 1);
  std::string const folder = parent_of(book);
  std::string const relations = text_of_part(parts, folder, "_rels/" + file_name_of(book) + ".rels");
  std::string const strings = relationship_target(relations, "Type", "/sharedStrings");
  std::string const id = sheet_xml::first_sheet_id(text_of_part(parts, "", book));
  return {&part(parts, folder, relationship_target(relations, "Id", id)),
          strings.empty() ? std::vector<std::string>{}
                          : sheet_xml::read_shared_strings(text_of_part(parts, folder, strings))};
}

void copy_part(workbook_part const& from, zip::piece_sink const& sink) {
  std::unique_ptr<reader> const input = from.data.open(0, from.size);
  std::string piece;
  for (std::uint64_t left = from.size; left != 0; left -= piece.size()) {
    piece.resize(std::min<std::uint64_t>(left, 256 << 10));
    input->read(writable_bytes_in(piece));
    sink(piece);
  }
}

}  // namespace

std::string workbook_with(store const& files, std::string const& path, table const& sheet, repeated_rows repeats) {
  return with_context(path + ": cannot add to this workbook, which is left as it was", [&] {
    package const parts = read_package(files, path);
    first_sheet const first = find_first_sheet(parts);
    zip::layout_builder records;
    for (auto const& entry : parts) {
      records.add_deflated(entry.first, [&](zip::piece_sink const& sink) {
        if (&entry.second != first.xml) return copy_part(entry.second, sink);
        append_to_worksheet(entry.second, first.shared_strings, sheet, repeats, sink);
      });
    }
    return std::move(records.finish().framing.at(0).bytes);
  });
}

}  // namespace gpudiff
