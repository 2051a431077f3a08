#include <sys/stat.h>

#include <filesystem>

#include "core/json_read.hpp"
#include "core/json_write.hpp"
#include "core/text.hpp"
#include "gpudiff/gpudiff.hpp"
#include "kernels/cpu/hash.hpp"
#include "tests/compat/released.hpp"

namespace gpudiff {
namespace {

constexpr char const* recorded_in = "/tmp/gpudiff-compat";

/// The state of runs that 0.1.0 began, moved to this test's folder.
///
/// State names its files by path, size, time and inode, partly through hashes. Each is worked out here as 0.1.0 did,
/// once as it was and once as it is; that the old form is found in the state proves the formula.
class released_state : public released_inputs {
 protected:
  released_state() {
    shell(formatted("cp -r '{}' .", released_path("state")));
    std::string const here = std::filesystem::canonical(root_).string();
    for (std::string const& file : files()) {
      if (file.find(".gpudiff/") != std::string::npos) write(file, replace_all(read(file), recorded_in, here));
    }
    history_ = history_folder(here);
    std::filesystem::rename(path(history_folder(recorded_in)), path(history_));
  }

  /// Makes a job's result one of today's version, for the files as they are now.
  void adopt_result(std::string const& out, std::string const& id, std::vector<std::string> const& inputs) const {
    std::string const file = formatted("{}/.gpudiff/{}.json", out, id);
    std::string was;
    std::string is;
    for (std::string const& input : inputs) {
      std::string const name = std::filesystem::path{input}.filename().string();
      was += formatted("{} {}\n", name, stamps_[input].text());
      is += formatted("{} {}\n", name, stamp_now(input));
    }
    substitute(file, kernels::hex_hash(was), kernels::hex_hash(is));
    for (auto const& [name, stamp] : stamps_.members()) {
      if (read(file).find(stamp.text()) != std::string::npos) substitute(file, stamp.text(), stamp_now(name));
    }
    substitute(file, R"("0.1.0")", to_json(version()));
  }

  /// The same for the record of an audited checkpoint.
  void adopt_record(std::string const& name) const {
    std::string const checkpoint = "rotating/" + name;
    std::string const now = stamp_now(checkpoint);  // Today's stamp leaves out the inode.
    substitute(formatted("{}/{}.json", history_, name), short_hash("0.1.0\n " + stamps_[checkpoint].text()),
               short_hash(formatted("{}\n {}", version(), now.substr(0, now.rfind(' ')))));
  }

  void substitute(std::string const& file, std::string const& was, std::string const& is) const {
    ASSERT_THAT(read(file), HasSubstr(was)) << file;
    write(file, replace_all(read(file), was, is));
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
    value const released = parse_json(read_file(released_path("resumed_audit.json")));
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
          EXPECT_NEAR(number(is["values"].items().at(row).items().at(step)), moved, 1e-9 * moved) << step;
        }
      }
    }
  }

 private:
  static std::string short_hash(std::string const& text) { return kernels::hex_hash(text).substr(0, 16); }

  static std::string history_folder(std::string const& root) {
    return "state/audited/.gpudiff/audit/" +
           short_hash(formatted(R"(["{}/rotating","step-",null,null,null,null,"auto",10.0,10.0,16384.0])", root));
  }

  [[nodiscard]] std::string stamp_now(std::string const& name) const {
    struct stat status {};
    EXPECT_EQ(::stat(path(name).c_str(), &status), 0) << name;
    return formatted("{} {} {}", status.st_size, status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec,
                     status.st_ino);
  }

  value stamps_ = parse_json(read_file(released_path("stamps.json")));
  std::string history_;
};

TEST_F(released_state, audit_history_outlives_its_checkpoints_and_the_upgrade) {
  ASSERT_TRUE(report_of("audit rotating")["first_bad"].is_null()) << "only the history knows what step 6 repeats";
  expect_released_audit(7);  // Step 5 is audited again, and keeps its moves from step 4, which is gone.
  expect_released_audit(7);  // Now from records of both formats.
}

TEST_F(released_state, the_record_of_an_unchanged_checkpoint_is_reused) {
  adopt_record("step-5.safetensors");
  expect_released_audit(7);
}

TEST_F(released_state, results_are_reused_where_version_and_files_match) {
  adopt_result("state/finished", "check", {"base", "tuned"});
  adopt_result("state/finished", "fingerprint-wide", {"wide"});
  adopt_result("state/finished", "delta-tuned", {"base", "tuned"});
  adopt_result("state/finished", "stats", {"state/deltas/tuned.safetensors"});
  std::string const resume = "--manifest jobs.json --out state/finished --resume";
  EXPECT_EQ(jobs_of(resume, "reused", 1), "check=true fingerprint-wide=true delta-tuned=true stats=true ");
  EXPECT_EQ(read("state/finished/check.json"), read_file(released_path("state/finished/check.json")));

  substitute("state/finished/.gpudiff/check.json", to_json(version()), R"("0.0.0")");
  EXPECT_EQ(jobs_of(resume, "reused", 1), "check=false fingerprint-wide=true delta-tuned=true stats=true ");
}

TEST_F(released_state, a_shard_plan_is_followed_and_collected) {
  std::string const run = "--manifest jobs.json --out state/sharded --run-id night";
  shell("cp tuned tuned-later; rm -r state/deltas");  // A new plan would have a job for it.
  EXPECT_EQ(jobs_of(run + " --shard 0/2", "status", 0), "delta-tuned=ok stats=ok ");
  EXPECT_THAT(load("state/deltas/tuned.safetensors"), testing::Each(testing::Field(&test_tensor::type, dtype::f16)));
  EXPECT_EQ(jobs_of("collect " + run, "status", 2), "check=missing fingerprint-wide=missing delta-tuned=ok stats=ok ");

  adopt_result("state/sharded", "check", {"base", "tuned"});
  adopt_result("state/sharded", "fingerprint-wide", {"wide"});
  EXPECT_EQ(jobs_of("collect " + run, "status", 1), "check=failed fingerprint-wide=ok delta-tuned=ok stats=ok ");
}

}  // namespace
}  // namespace gpudiff
