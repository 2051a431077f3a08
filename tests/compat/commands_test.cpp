#include "core/json_read.hpp"
#include "tests/compat/released.hpp"

namespace gpudiff {
namespace {

using released_commands = released_inputs;

TEST_F(released_commands, give_the_same_status_report_and_tensors) {
  for (value const& entry : released_lines("reports.jsonl")) {
    SCOPED_TRACE(entry["arguments"].text());
    shell("rm -rf out out.safetensors model_deltas state");
    value const report = report_of(entry["arguments"].text(), static_cast<int>(number(entry["status"])));
    EXPECT_THAT(broken_promises(report, entry["report"]), IsEmpty());

    std::string const& output = entry["report"]["output"].text();
    ASSERT_EQ(exists(output.empty() ? "out.safetensors" : output), !entry["written"].is_null());
    if (entry["written"].is_null()) continue;
    write("released", read_file(released_path(entry["written"].text())));
    EXPECT_THAT(load(output), testing::UnorderedElementsAreArray(load("released")));
    EXPECT_EQ(number(report["bytes"]), read(output).size());
    value const metadata = metadata_of("released");
    for (auto const& [key, was] : metadata.members()) {
      auto const parsed = [is_json = key == "gpudiff.recipe"](value const& v) {
        return is_json ? parse_json(v.text()) : v;
      };
      EXPECT_THAT(broken_promises(parsed(metadata_of(output)[key]), parsed(was)), IsEmpty()) << key;
    }
  }
}

TEST(broken_promises, are_lost_keys_and_changed_values_but_not_additions_or_wording) {
  value const released = parse_json(R"({"warnings": [], "t": [{"cause": null, "l2": 1e-6, "message": "a"}]})");
  auto const broken = [&](char const* fields) {
    return broken_promises(parse_json(formatted(R"({{"warnings": ["new"], "t": [{{{}}}]}})", fields)), released);
  };
  EXPECT_THAT(broken(R"("cause": null, "l2": 1.0000000001e-6, "message": "b", "more": 1)"), IsEmpty());
  EXPECT_THAT(broken(R"("why": null, "l2": 1.00000001e-6, "message": 1)"),
              ElementsAre(".t[0].cause is gone", HasSubstr(".t[0].l2 is"), HasSubstr(".t[0].message is")));
}

}  // namespace
}  // namespace gpudiff
