#include "core/json.hpp"
#include "models/loaders/loader.hpp"
#include "models/loaders/table.hpp"
#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

TEST(loaders_table, every_entry_is_found_and_every_pattern_compiles) {
  value const table = parse_json(read_file(GPUDIFF_SOURCE_DIR "/components/loaders.json"));
  for (auto const& [key, content] : table.members()) {
    value const entry = loaders_entry(key);
    ASSERT_EQ(to_json(entry), to_json(content.if_text() != nullptr ? table[content.text()] : content)) << key;
    for (value const& rule : entry.items()) EXPECT_NO_THROW(loading_rule(rule, {""})) << key;
    for (value const& pattern : entry["ignored"].items()) EXPECT_NO_THROW(expression{pattern.text()}) << key;
    for (member const& tie : entry["ties"].members()) EXPECT_NO_THROW(expression{tie.key + tie.content.text()}) << key;
  }
  for (char const* absent : {"", "a", "class ", "config llam", "zzz"}) EXPECT_TRUE(loaders_entry(absent).is_null());
}

TEST(loaders_table, a_model_with_code_of_its_own_or_of_an_unknown_type_has_no_loader) {
  EXPECT_TRUE(loader::of(parse_json(R"({"model_type": "bert", "architectures": ["OldName"]})"), {}));
  EXPECT_FALSE(loader::of(parse_json(R"({"model_type": "bert", "architectures": ["Own"], "auto_map": {}})"), {}));
  EXPECT_FALSE(loader::of(parse_json(R"({"model_type": "unheard_of"})"), {}));
}

}  // namespace
}  // namespace gpudiff
