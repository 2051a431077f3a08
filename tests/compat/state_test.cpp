#include <filesystem>

#include "core/hash.hpp"
#include "core/json.hpp"
#include "tests/compat/released.hpp"

namespace gpudiff {
namespace {

constexpr char const* recorded_in = "/tmp/gpudiff-compat";

/// The state of runs that a release began, moved to this test's folder.
class moved_state : public released_inputs {
 protected:
  explicit moved_state(std::string release) : released_inputs{std::move(release)} {
    shell(formatted("cp -r '{}' .", released_path("state")));
    for (std::string const& file : files()) {
      if (file.find(".gpudiff/") != std::string::npos) write(file, replace_all(read(file), recorded_in, here_));
    }
    restore_times();
    move_history("state/audited", "rotating", "step-");
  }

  /// An audit's history lies under a hash of the run's path. That the old one is found proves the formula.
  void move_history(std::string const& out, std::string const& run, std::string const& prefix) const {
    auto const folder = [&](std::string const& root) {
      std::string const identity =
          formatted(R"(["{}/{}","{}",null,null,null,null,"auto",10.0,10.0,16384.0])", root, run, prefix);
      return path(formatted("{}/.gpudiff/audit/{}", out, hex_hash(identity).substr(0, 16)));
    };
    std::filesystem::rename(folder(recorded_in), folder(here_));
  }

  /// Each job's `id` and `key`, from a run that must not warn.
  [[nodiscard]] std::string jobs_of(std::string const& arguments, char const* key, int exit_status) const {
    command_result const done = shell("gpudiff " + arguments + " --json");
    EXPECT_EQ(done.exit_status, exit_status) << done.err;
    EXPECT_THAT(done.err, Not(HasSubstr("warning")));
    value const summary = parse_json(done.out);
    std::string listed;
    for (value const& job : summary["jobs"].items())
      listed += formatted("{}={} ", job["id"].text(), plain_text(job[key]));
    return listed;
  }

  /// Goes on with the audit, expects the release's report, and the first `steps` columns of its charts.
  void expect_released_audit(std::size_t steps) const {
    value const released = released_json("resumed_audit.json");
    value const report = report_of("audit rotating --resume --out state/audited --report page.html", 1);
    EXPECT_THAT(broken_promises(report, released["report"]), IsEmpty());
    EXPECT_THAT(report["warnings"].texts(), Not(testing::Contains(HasSubstr(".gpudiff"))));

    value const page = parse_json(shell("sed -n '/<script id=\"data\"/,/<.script>/{/script/!p}' page.html").out);
    for (std::size_t i = 0; i < released["charts"].items().size(); ++i) {
      value const& was = released["charts"].items()[i];
      value const& is = page["charts"].items().at(i);
      for (char const* key : {"rows", "columns", "marked"}) EXPECT_EQ(to_json(is[key]), to_json(was[key]));
      for (std::size_t row = 0; row < was["values"].items().size(); ++row) {
        for (std::size_t step = 1; step < steps; ++step) {  // The first checkpoint has not moved from anything.
          double const moved = number(was["values"].items()[row].items().at(step));
          value const& cell = is["values"].items().at(row).items().at(step);
          // The releases showed how far the finite values of a layer with a NaN had moved.
          if (cell.text() == "NaN" && std::ranges::count(was["marked"].items(), step, &value::if_count) != 0) continue;
          EXPECT_NEAR(number(cell), moved, 1e-9 * moved) << step;
        }
      }
    }
  }

 private:
  std::string here_ = std::filesystem::canonical(root_).string();
};

using released_state = for_each_release<moved_state>;
INSTANTIATE_TEST_SUITE_P(, released_state, testing::ValuesIn(releases), name_of_release);

TEST_P(released_state, audit_history_outlives_its_checkpoints_and_the_upgrade) {
  ASSERT_TRUE(report_of("audit rotating")["first_bad"].is_null()) << "only the history knows what step 6 repeats";
  expect_released_audit(7);  // Step 5 keeps its moves from step 4, which is gone.
  expect_released_audit(7);  // Now from the release's records and today's.
}

TEST_P(released_state, a_finished_run_is_resumed) {
  std::string const resume = "--manifest jobs.json --out state/finished --resume";
  EXPECT_EQ(jobs_of(resume, "status", 1), "check=failed fingerprint-wide=ok delta-tuned=ok stats=ok ");
  EXPECT_EQ(jobs_of(resume, "reused", 1), "check=true fingerprint-wide=true delta-tuned=true stats=true ");
  EXPECT_THAT(broken_promises(read_json("state/finished/check.json"), released_json("state/finished/check.json")),
              IsEmpty());
}

TEST_P(released_state, a_shard_plan_is_followed_and_collected) {
  std::string const run = "--manifest jobs.json --out state/sharded --run-id night";
  shell("cp tuned tuned-later; rm -r state/deltas");  // A new plan would have a job for it.
  value const plan = released_json("state/sharded/.gpudiff/runs/night/plan.json");
  for (int const shard : {0, 1}) {
    std::string planned;
    for (value const& job : plan["jobs"].items())
      planned += number(job["shard"]) == shard ? formatted("{}={} ", job["id"].text(), job["op"].text()) : "";
    EXPECT_EQ(jobs_of(formatted("{} --shard {}/2", run, shard), "op", planned.starts_with("check") ? 1 : 0), planned);
  }
  EXPECT_THAT(load("state/deltas/tuned.safetensors"), testing::Each(testing::Field(&test_tensor::type, dtype::f16)));
  EXPECT_EQ(jobs_of("collect " + run, "status", 1), "check=failed fingerprint-wide=ok delta-tuned=ok stats=ok ");
}

class state_of_0_1_0 : public moved_state {
 protected:
  state_of_0_1_0() : moved_state{"0.1.0"} {}
};

TEST_F(state_of_0_1_0, its_results_are_neither_collected_nor_reused) {
  EXPECT_EQ(jobs_of("collect --manifest jobs.json --out state/sharded --run-id night", "status", 2),
            "check=missing fingerprint-wide=missing delta-tuned=missing stats=missing ");
  EXPECT_EQ(jobs_of("--manifest jobs.json --out state/finished --resume", "reused", 1),
            "check=false fingerprint-wide=false delta-tuned=false stats=false ");
}

class state_of_0_2_0 : public moved_state {
 protected:
  state_of_0_2_0() : moved_state{"0.2.0"} { move_history("state/accepted", "trainer", "checkpoint-"); }
};

TEST_F(state_of_0_2_0, an_accepted_change_stays_accepted) {
  ASSERT_EQ(report_of("audit trainer", 1)["first_bad"].text(), "trainer/checkpoint-40");
  EXPECT_EQ(report_of("audit trainer --resume --out state/accepted", 1)["first_bad"].text(), "trainer/checkpoint-70");
}

TEST_F(state_of_0_2_0, steps_and_losses_outlive_their_checkpoints) {
  shell("rm -r trainer/checkpoint-[1-4]0");
  EXPECT_THAT(broken_promises(report_of("audit trainer --resume --out state/accepted", 1),
                              released_json("accepted_audit.json")),
              IsEmpty());
}

TEST_F(state_of_0_2_0, a_job_may_replace_the_outputs_that_it_is_recorded_to_have_written) {
  report_of("--manifest halve.json --out elsewhere", 2);
  EXPECT_EQ(jobs_of("--manifest halve.json", "status", 0), "cast-a=ok cast-b=ok ");
}

}  // namespace
}  // namespace gpudiff
