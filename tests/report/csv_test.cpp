#include "report/writers.hpp"

#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

using sheets = workspace;

TEST(csv, quotes_what_needs_it_and_keeps_formulas_as_text) {
  std::string text;
  write_csv(table_of_rows({}, {{"=h"}, {"n"}}, {{"a,\"b\"", -1.5}, {"@x", nullptr}, {" -y", true}}),
            [&](std::string_view piece) { text += piece; });
  EXPECT_EQ(text, "'=h,n\r\n\"a,\"\"b\"\"\",-1.5\r\n'@x,\r\n' -y,true\r\n");
}

TEST_F(sheets, a_file_that_is_no_workbook_is_left_alone) {
  save("m", {vector_of("w", dtype::f32, {1})});
  write("notes.xlsx", "precious");
  EXPECT_THAT(refusal(R"({"op": "stats", "inputs": ["m", "m", "notes.xlsx"]})"), HasSubstr("left as it was"));
  EXPECT_EQ(read("notes.xlsx"), "precious");
}

}  // namespace
}  // namespace gpudiff
