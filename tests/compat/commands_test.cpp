#include "core/json.hpp"
#include "io/paths.hpp"
#include "tests/compat/released.hpp"

namespace gpudiff {
namespace {

class released_commands : public for_each_release<released_inputs> {
 protected:
  /// Returns the size of its files.
  [[nodiscard]] std::size_t expect_released_folder(std::string const& output, std::string const& released) const {
    EXPECT_EQ(files_below(path(output)), files_below(released_path(released)));
    std::size_t bytes = 0;
    for (std::string const& name : files_below(released_path(released))) {
      if (name.starts_with('.')) continue;
      bytes += read(output + name).size();
      if (name.ends_with(".safetensors")) {
        expect_released_weights(output + name, released + name);
      } else {
        EXPECT_THAT(broken_promises(read_json(output + name), released_json(released + name)), IsEmpty()) << name;
      }
    }
    return bytes;
  }
};
INSTANTIATE_TEST_SUITE_P(, released_commands, testing::ValuesIn(releases), name_of_release);

TEST_P(released_commands, give_the_same_status_report_and_tensors) {
  for (value const& entry : released_lines("reports.jsonl")) {
    SCOPED_TRACE(entry["arguments"].text());
    shell("rm -rf out out.safetensors model_deltas state");
    value const report = report_of(entry["arguments"].text(), static_cast<int>(number(entry["status"])));
    EXPECT_THAT(broken_promises(report, entry["report"]), IsEmpty());

    std::string const& output = entry["report"]["output"].text();
    std::string const& written = entry["written"].text();
    ASSERT_EQ(exists(output.empty() ? "out.safetensors" : output), !written.empty());
    if (names_folder(written)) {
      EXPECT_EQ(number(report["bytes"]), expect_released_folder(output, written));
    } else if (!written.empty()) {
      expect_released_weights(output, written);
      EXPECT_EQ(number(report["bytes"]), read(output).size());
    }
  }
}

using released_python = released_inputs;

TEST_F(released_python, calls_keep_their_signatures_and_results) {
  command_result const done =
      shell(formatted("GPUDIFF_BINARY=gpudiff PYTHONPATH='{0}/python' python3 -B '{0}/tests/compat/python_calls.py'",
                      GPUDIFF_SOURCE_DIR));
  ASSERT_EQ(done.exit_status, 0) << done.err;
  EXPECT_THAT(broken_promises(parse_json(done.out), released_json("python.json")), IsEmpty());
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
