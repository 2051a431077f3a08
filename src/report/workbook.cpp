#include "report/workbook.hpp"

#include <map>

#include "formats/zip/read.hpp"
#include "formats/zip/write.hpp"
#include "io/paths.hpp"
#include "report/worksheet.hpp"

namespace gpudiff {
namespace {

using package = std::map<std::string, std::string>;

constexpr std::uint64_t largest_part = 2'000'000'000;

package empty_workbook() {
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

package read_package(std::shared_ptr<input_file const> const& file) {
  if (file->size() < 4 || whole_file(file).read(0, 4) != "PK\x03\x04")
    fail(errc::corrupt_file, "it is not an .xlsx file, or it has a password");
  zip::archive const records{whole_file(file), file->size()};
  package parts;
  for (zip::entry const& record : records.entries()) {
    if (!record.name.ends_with('/')) parts[record.name] = records.read(record, largest_part);
  }
  return parts;
}

std::string& part(package& parts, std::string const& folder, std::string const& target) {
  auto const found = parts.find(target.starts_with('/') ? target.substr(1) : join_path(folder, target));
  if (found == parts.end()) fail(errc::corrupt_file, "it lacks the part '{}'", target);
  return found->second;
}

void append(package& parts, table const& sheet) {
  std::string book = relationship_target(part(parts, "", "_rels/.rels"), "Type", "/officeDocument");
  if (book.starts_with('/')) book.erase(0, 1);
  std::string const folder = parent_of(book);
  std::string const& relations = part(parts, folder, "_rels/" + file_name_of(book) + ".rels");
  std::string const strings = relationship_target(relations, "Type", "/sharedStrings");
  std::string& xml = part(parts, folder, relationship_target(relations, "Id", first_sheet_id(part(parts, "", book))));
  xml = append_to_worksheet(
      xml, strings.empty() ? std::vector<std::string>{} : read_shared_strings(part(parts, folder, strings)), sheet);
}

}  // namespace

std::string workbook_with(store const& files, std::string const& path, table const& sheet) {
  return with_context(path + ": cannot add to this workbook, which is left as it was", [&] {
    package parts =
        files.status(path).value_or(file_status{}).size == 0 ? empty_workbook() : read_package(files.open(path));
    append(parts, sheet);
    zip::layout_builder records;
    for (auto const& [name, content] : parts) records.add_deflated(name, content);
    return std::move(records.finish().framing.at(0).bytes);
  });
}

}  // namespace gpudiff
