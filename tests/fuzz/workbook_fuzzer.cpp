#include "formats/zip/write.hpp"
#include "report/xlsx/workbook.hpp"
#include "tests/fuzz/fuzzer.hpp"
#include "tests/support/memory_store.hpp"

namespace gpudiff::fuzz {
namespace {

/// The input is a workbook, or its parts as NAME NUL CONTENT NUL: a checksum would stop a change to a packed part.
void parse_workbook(std::string const& bytes) {
  std::string book = bytes;
  if (!bytes.starts_with("PK")) {
    zip::layout_builder records;
    std::vector<std::string> const fields = split(bytes, '\0');
    for (std::size_t i = 0; i + 1 < fields.size(); i += 2) records.add(fields[i], fields[i + 1]);
    book = records.finish().framing.at(0).bytes;
  }
  workbook_with(memory_store{{{"book", book}}}, "book", table_of_rows("", {{"Layer"}, {"new"}}, {{"w", 1.5}}));
}

}  // namespace

target workbook_target() { return {parse_workbook, fixtures({"seeds/workbook*"})}; }

}  // namespace gpudiff::fuzz
