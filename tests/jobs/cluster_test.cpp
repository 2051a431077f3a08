#include <chrono>

#include "core/json.hpp"
#include "ops/framework/model_cache.hpp"
#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

using testing::Contains;
using testing::Each;

class clusters : public workspace {
 protected:
  clusters() {
    for (unsigned i = 0; i < 6; ++i)
      save(formatted("in/m{}.safetensors", i), {{"w",
                                                 dtype::f32,
                                                 {i == 0 ? 250000U : 50000U},
                                                 std::string(i == 0 ? 1000000 : 200000, static_cast<char>('0' + i))}});
    write(
        "jobs.json",
        R"({"out": "out", "jobs": [{"op": "cast", "inputs": "in/*", "dtype": "bf16", "output": "out/{name}.safetensors"},
      {"op": "diff", "inputs": ["in/*", "out/{name}.safetensors"], "report": "out/{name}.csv"}]})");
  }

  std::vector<std::string> of_jobs(std::string const& arguments, char const* key, int exit_status = 0) {
    command_result const found = shell("gpudiff --manifest jobs.json --json " + arguments);
    EXPECT_EQ(found.exit_status, exit_status) << arguments << found.err;
    value const summary = parse_json(found.out);
    std::vector<std::string> values;
    for (value const& job : summary["jobs"].items()) values.push_back(plain_text(job[key]));
    return values;
  }

  /// Every output and report, temporary files included, but not the summaries and the state, which hold times.
  [[nodiscard]] std::map<std::string, std::string> results() const {
    std::map<std::string, std::string> contents;
    for (std::string const& name : files()) {
      bool const holds_times = name == "out/summary.json" || name == "out/index.html" ||
                               (name.starts_with("out/.gpudiff/") && !name.ends_with(".tmp"));
      if (name.starts_with("out/") && !holds_times) contents[name] = read(name);
    }
    return contents;
  }
};

TEST_F(clusters, shards_are_balanced_by_bytes_and_give_what_one_run_gives) {
  of_jobs("", "id");
  auto const expected = results();
  shell("rm -r out");
  EXPECT_THAT(of_jobs("--shard 0/3 --dry-run", "id"), ElementsAre("cast-m0", "diff-m0"));
  EXPECT_EQ(shell("for i in 0 1 2; do gpudiff --manifest jobs.json --shard $i/3 -q & done; wait; ls out/.gpudiff/runs "
                  "| wc -l >&2")
                .err,
            "1\n");
  EXPECT_FALSE(exists("out/summary.json"));
  EXPECT_THAT(of_jobs("collect", "status"), AllOf(testing::SizeIs(12), Each("ok")));
  EXPECT_TRUE(results() == expected);
}

TEST_F(clusters, a_late_shard_follows_the_frozen_plan_and_the_next_night_a_new_one) {
  for (std::string const run : {" --run-id night", ""}) {
    std::vector<std::string> ids = of_jobs("--shard 0/2" + run, "id");
    shell("cp in/m0.safetensors in/a.safetensors");
    for (std::string const& id : of_jobs("--shard 1/2" + run, "id")) ids.push_back(id);
    EXPECT_EQ(std::set(ids.begin(), ids.end()).size(), 12);
    EXPECT_EQ(ids.size(), 12);
    if (!run.empty()) shell("rm in/a.safetensors");
  }
  EXPECT_EQ(of_jobs("--shard 1/2", "id").size() + of_jobs("--shard 0/2", "id").size(), 14);
  EXPECT_THAT(shell("gpudiff --manifest jobs.json --shard 0/3 --run-id night").err, HasSubstr("has 2 shards, not 3"));
  EXPECT_THAT(shell("gpudiff --manifest jobs.json --shard 3/3").err, HasSubstr("from 0"));
}

TEST_F(clusters, collect_never_takes_another_runs_result_or_a_stale_one) {
  of_jobs("--shard 0/1 --run-id monday", "id");
  std::size_t const done = of_jobs("--shard 1/2 --run-id tuesday --resume", "id").size();
  std::vector<std::string> const statuses = of_jobs("collect --run-id tuesday", "status", 2);
  EXPECT_EQ(std::count(statuses.begin(), statuses.end(), "missing"), 12 - done);
  EXPECT_THAT(of_jobs("--shard 0/2 --run-id tuesday --resume", "reused"), Each("true"));
  of_jobs("collect --run-id tuesday", "status");
  write("in/m3.safetensors", "damaged");
  EXPECT_EQ(of_jobs("collect --run-id tuesday", "status", 2)[3], "missing");
  of_jobs("--shard 0/1 --run-id wednesday", "id", 2);
  EXPECT_THAT(of_jobs("collect --run-id wednesday", "status", 2),
              AllOf(Contains("error"), Contains("skipped"), Not(Contains("missing"))));
}

TEST_F(clusters, a_shard_clears_only_its_own_temporary_files) {
  for (char const* name : {"m0", "m1"}) write(formatted("out/.{}.safetensors.gpudiff-0123456789abcdef.tmp", name), "x");
  of_jobs("--shard 0/3 --resume", "id");
  EXPECT_EQ(shell("ls -A out | grep tmp").out, ".m1.safetensors.gpudiff-0123456789abcdef.tmp\n");
}

TEST_F(clusters, after_a_kill_at_any_moment_nothing_is_partial_and_resume_ends_the_same) {
  auto const start = std::chrono::steady_clock::now();
  of_jobs("", "id");
  std::chrono::duration<double> const whole_run = std::chrono::steady_clock::now() - start;
  auto const expected = results();
  std::mt19937 random{5};
  for (int round = 0; round < 50; ++round) {
    double const moment = std::uniform_real_distribution<double>{0.0001, whole_run.count()}(random);
    // LeakSanitizer would report a kill that comes during its own search. The resumed run is checked for leaks.
    shell(formatted(
        "rm -r out; LSAN_OPTIONS=detect_leaks=0 timeout --foreground -s KILL {:.4f} gpudiff --manifest jobs.json",
        moment));
    for (auto const& [name, content] : results())
      ASSERT_TRUE(name.ends_with(".tmp") || content == expected.at(name)) << name;
    of_jobs("--resume", "id");
    ASSERT_TRUE(results() == expected) << "killed after " << moment << " s";
  }
}

TEST_F(clusters, signals_and_changed_inputs_end_a_write_without_a_trace) {
  write("jobs.json", R"({"out": "out", "jobs": [{"id": "first", "op": "stats", "inputs": "in/m1.safetensors"},
    {"id": "long", "op": "cast", "inputs": "huge", "dtype": "f8_e4m3", "output": "out/o.pt", "device": "cpu"}]})");
  for (auto const& [action, message] : std::map<std::string, std::string>{{"kill -TERM $!", "interrupted"},
                                                                          {"kill -INT $!", "interrupted"},
                                                                          {"kill -USR1 $!", "interrupted"},
                                                                          {"truncate -s 99 huge", "shrank"}}) {
    write("huge", framed(R"({"w":{"dtype":"F64","shape":[500000000],"data_offsets":[0,4000000000]}})"));
    command_result const found = shell(
        "truncate -s +4000000000 huge; gpudiff --manifest jobs.json --threads 1 &\n"
        "until ls out/.o.pt.* >/dev/null 2>&1 || ! kill -0 $!; do sleep 0.01; done; " +
        action + "; wait $!");
    EXPECT_EQ(found.exit_status, 2) << action;
    EXPECT_THAT(found.out, AllOf(HasSubstr("1 ok"), HasSubstr(message)));
    EXPECT_EQ(shell("ls -A out | grep pt").out, "");
  }
}

TEST_F(clusters, a_read_error_and_a_folder_that_cannot_be_written_fail_their_own_jobs) {
  write(
      "jobs.json",
      R"([{"op": "cast", "inputs": "in/m1.safetensors", "output": "/proc/sys/o.pt"}, {"op": "stats", "inputs": "/sys/class/net/lo/speed"},
    {"op": "stats", "inputs": "in/m1.safetensors"}])");
  EXPECT_THAT(of_jobs("", "error", 2),
              ElementsAre(HasSubstr("o.pt: cannot create"), HasSubstr("speed: cannot"), "null"));
}

TEST_F(clusters, submit_prints_scripts_in_which_paths_stay_text) {
  write("it's $(touch x).json", read("jobs.json"));
  std::string const text =
      shell(R"(gpudiff submit --manifest it*json --shards 2 --run-id r --dry-run -- --gres gpu:1 -p "a b")").out;
  EXPECT_THAT(text, AllOf(testing::ContainsRegex("--requeue .* --gres gpu:1 -p 'a b' --array=0-1"),
                          testing::ContainsRegex("collect.log -p 'a b' --dependency=afterany")));
  EXPECT_FALSE(exists("out"));
  std::size_t const start = text.find("#!/bin/sh");
  write("task.sh", text.substr(start, text.find("# Then") - start));
  EXPECT_EQ(shell("SLURM_ARRAY_TASK_ID=0 sh task.sh").exit_status, 0);
  EXPECT_FALSE(exists("x"));
}

TEST_F(clusters, submit_sorts_the_arguments_for_sbatch) {
  std::string const text = shell(
                               "gpudiff submit --manifest jobs.json --shards 4 --run-id r --dry-run -- --quiet "
                               "--array=0-3%2 --tres-per-task=gres/gpu:1 -Alab --exclusive --mem 9G --part x -t 5")
                               .out;
  EXPECT_THAT(
      text,
      AllOf(HasSubstr("-%a.log' --tres-per-task=gres/gpu:1 -Alab --exclusive --mem 9G --part x -t 5 '--array=0-3%2'"),
            HasSubstr("collect.log -Alab --part x -t 5 --dependency")));
  std::size_t const start = text.find("#!/bin/sh");
  write("task.sh", text.substr(start, text.find("# Then") - start));
  auto const task_with = [&](char const* count) {
    return shell(formatted("SLURM_ARRAY_TASK_ID=0 SLURM_RESTART_COUNT={} sh task.sh", count)).out;
  };
  task_with("");
  EXPECT_THAT(task_with("0"), AllOf(HasSubstr(" ok"), Not(HasSubstr("reused"))));
  EXPECT_THAT(task_with("1"), HasSubstr("reused"));
}

TEST_F(clusters, a_shared_base_is_parsed_once_until_it_changes) {
  model_cache cache;
  auto const first = cache.open(path("in/m1.safetensors"), {}).stored;
  EXPECT_EQ(cache.open(path("in/m1.safetensors"), {}).stored, first);
  save("in/m1.safetensors", {});
  EXPECT_THAT(cache.open(path("in/m1.safetensors"), {}).stored->tensors, IsEmpty());
}

}  // namespace
}  // namespace gpudiff
