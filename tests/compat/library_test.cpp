#include "core/json.hpp"
#include "gpudiff/gpudiff.hpp"
#include "tests/compat/released.hpp"

namespace gpudiff {
namespace {

class released_library : public released_inputs {
 protected:
  [[nodiscard]] value released_report(std::string const& arguments) const {
    for (value const& entry : released_lines("reports.jsonl")) {
      if (entry["arguments"].text() == arguments) return entry["report"];
    }
    throw std::invalid_argument{"commands.txt lacks " + arguments};
  }
};

TEST_F(released_library, its_example_builds_and_prints_the_statistics) {
  command_result const done = shell("mkdir model; cp base model/model.safetensors; gpudiff_released_example model");
  ASSERT_EQ(done.exit_status, 0) << done.err;
  EXPECT_THAT(broken_promises(parse_json(done.out)["models"].items().at(0)["tensors"],
                              released_report("stats base")["models"].items().at(0)["tensors"]),
              IsEmpty());
}

TEST_F(released_library, runs_and_resumes_a_manifest) {
  auto const [exit_status, report, problem] = run_manifest(read("jobs.json"), root_);
  EXPECT_EQ(exit_status, 1) << problem;
  EXPECT_THAT(broken_promises(parse_json(report), released_report("--manifest jobs.json")), IsEmpty());
  EXPECT_TRUE(
      parse_json(run_manifest(read("jobs.json"), root_, true).report)["jobs"].items().at(0)["reused"].is_true());
}

}  // namespace
}  // namespace gpudiff
