#include "formats/zip/read.hpp"
#include "tests/compat/released.hpp"

namespace gpudiff {
namespace {

class released_files : public released_inputs {
 protected:
  /// The XML of each row of a workbook.
  static std::vector<std::string> rows_of(std::string const& bytes) {
    zip::archive const book{in_memory(bytes), bytes.size()};
    std::string const xml = book.read(*book.find("xl/worksheets/sheet1.xml"), 1 << 20);
    std::vector<std::string> rows;
    for (std::size_t at = xml.find("<row"); at != std::string::npos; at = xml.find("<row", at + 1))
      rows.push_back(xml.substr(at, xml.find("</row>", at) - at));
    return rows;
  }

  static std::size_t cells_in(std::string const& row) {
    std::size_t cells = 0;
    for (std::size_t at = row.find("<c "); at != std::string::npos; at = row.find("<c ", at + 1)) ++cells;
    return cells;
  }
};

TEST_F(released_files, an_exact_delta_restores_every_bit) {
  for (auto const& [inputs, tuned] :
       {std::pair{"base exact.safetensors", "tuned"}, {"wide wide-exact.safetensors", "wider"}}) {
    report_of(formatted("apply {} -o out.safetensors", inputs));
    EXPECT_THAT(load("out.safetensors"), testing::UnorderedElementsAreArray(load(tuned)));
    EXPECT_EQ(metadata_of("out.safetensors")["title"].text(), metadata_of(tuned)["title"].text());
  }
}

TEST_F(released_files, a_workbook_keeps_its_rows_and_gains_new_ones_under_the_same_headings) {
  write("stats.xlsx", read_file(released_path("state/stats.xlsx")));
  std::vector<std::string> const before = rows_of(read("stats.xlsx"));
  ASSERT_EQ(before.size(), 6);
  report_of("stats base stats.xlsx");
  std::vector<std::string> const after = rows_of(read("stats.xlsx"));
  ASSERT_EQ(after.size(), 11);
  EXPECT_EQ(std::vector(after.begin(), after.begin() + 6), before);
  for (std::size_t row = 1; row < 6; ++row) EXPECT_EQ(cells_in(after[row + 5]), cells_in(before[row]));
}

}  // namespace
}  // namespace gpudiff
