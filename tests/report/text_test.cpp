#include "report/text.hpp"

#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

std::string text_of(report const& content, text_options const& options = {}) {
  std::string text;
  write_text(content, options, [&](std::string_view piece) { text += piece; });
  return text;
}

TEST(text_report, aligns_columns_and_offers_the_rest) {
  report content;
  content.verdict = "Verdict";
  content.tables = {
      table_of_rows("Title", {{"name"}, {"n", cell_style::count}}, {{"重み", 1200}, {"a\x1b", nullptr}, {"c", 3}})};
  content.tables[0].brief_rows = 2;
  EXPECT_EQ(text_of(content),
            "Verdict\n\nTitle\n"
            "  name       n\n"
            "  重み   1,200\n"
            "  a\\x1b      -\n"
            "  ... and 1 more; --all shows them\n");
  EXPECT_THAT(text_of(content, {.all_rows = true}), testing::EndsWith("  c          3\n"));
}

TEST(text_report, a_share_never_rounds_to_none_or_all) {
  EXPECT_EQ(cell_text(1e-9, cell_style::percent), "<0.1%");
  EXPECT_EQ(cell_text(0.99999, cell_style::percent), ">99.9%");
}

}  // namespace
}  // namespace gpudiff
