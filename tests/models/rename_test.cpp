#include "models/rename.hpp"

#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

std::string rename_with(std::string const& name, std::vector<std::string> const& rules) {
  return renamed(name, parse_renames(rules));
}

TEST(rename, replaces_whole_parts_only) {
  EXPECT_EQ(rename_with("m.block.2.w", {"block.2=block.3"}), "m.block.3.w");
  EXPECT_EQ(rename_with("m.block.20.w", {"block.2=block.3"}), "m.block.20.w");
  EXPECT_EQ(rename_with("module.w", {"module.="}), "w");
}

TEST(rename, applies_all_rules_at_once) {
  EXPECT_EQ(rename_with("a.b", {"a=b", "b=a"}), "b.a");
  EXPECT_EQ(rename_with("a.b", {"a=x", "a.b=y"}), "y");
}

TEST(rename, refuses_collisions_and_malformed_rules) {
  tensor const a{{"a.w", dtype::f32, {}}, {}};
  tensor const b{{"b.w", dtype::f32, {}}, {}};
  EXPECT_THAT(error_of([&] {
                rename_tensors(std::vector{&a, &b}, parse_renames({"a=b"}));
              }),
              HasSubstr("'a.w' and 'b.w'"));
  EXPECT_THAT(error_of([] { parse_renames({"ab"}); }), HasSubstr("OLD=NEW"));
}

}  // namespace
}  // namespace gpudiff
