#include <map>

#include "core/json.hpp"
#include "core/text.hpp"
#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

/// One base and its fine-tunes, each of a tensor of several tiles and a small one.
class sharing_jobs : public workspace {
 protected:
  static constexpr std::size_t large = 140001;
  static constexpr std::size_t small = 300;
  static constexpr double bf16_bytes = 2 * (large + small);

  void save_models(unsigned tunes, dtype type = dtype::bf16) const {
    std::vector<double> const base = reference::bell(large, 1, 0, 0.02);
    for (unsigned i = 0; i <= tunes; ++i) {
      std::vector<double> values = reference::bell(large, 2 + i, 0, i == 0 ? 1e-9 : 0.002);
      for (std::size_t at = 0; at < large; ++at) values[at] += base[at];
      save(i == 0 ? "base.safetensors" : formatted("tuned/t{}.safetensors", i),
           {vector_of("large", type, values), vector_of("small", type, {values.begin(), values.begin() + small})});
    }
  }

  value summary_of(std::string const& jobs, std::string const& arguments = {},
                   int exit_status = 0) const {  // NOLINT(modernize-use-nodiscard)
    write("jobs.json", R"({"out": "out", "jobs": [)" + jobs + "]}");
    command_result const found = shell("gpudiff --manifest jobs.json --json --device cpu " + arguments);
    EXPECT_EQ(found.exit_status, exit_status) << found.err;
    return parse_json(found.out);
  }

  /// The reports and outputs in `out`, which is then removed.
  [[nodiscard]] std::map<std::string, std::string> take_results() const {
    std::map<std::string, std::string> contents;
    for (std::string const& name : files()) {
      bool const holds_times = name == "out/summary.json" || name == "out/index.html" || name.starts_with("out/.");
      if (name.starts_with("out/") && !holds_times) contents[name] = read(name);
    }
    shell("rm -r out");
    return contents;
  }

  /// Each line is a job. Returns the summary of the run of all.
  value expect_results_as_alone(std::vector<std::string> const& jobs) const {  // NOLINT(modernize-use-nodiscard)
    for (std::string const& job : jobs) summary_of(job, "--threads 1");
    std::map<std::string, std::string> const alone = take_results();
    EXPECT_GE(alone.size(), jobs.size());
    value summary;
    for (char const* threads : {"--threads 1", "--threads 3"}) {
      summary = summary_of(join(jobs, ","), threads);
      std::map<std::string, std::string> const together = take_results();
      EXPECT_EQ(together.size(), alone.size());
      for (auto const& [name, bytes] : together) EXPECT_TRUE(alone.contains(name) && alone.at(name) == bytes) << name;
    }
    return summary;
  }

  static std::vector<std::string> readers_of(unsigned tunes) {
    std::vector<std::string> jobs;
    for (unsigned i = 1; i <= tunes; ++i) {
      for (std::string const op : {"diff", "stats", "fingerprint"}) {
        jobs.push_back(formatted(R"({{"id": "{0}{1}", "op": "{0}", "inputs": [{2}"tuned/t{1}.safetensors"]}})", op, i,
                                 op == "diff" ? R"("base.safetensors", )" : ""));
      }
    }
    return jobs;
  }

  static std::map<std::string, std::string> statuses_in(value const& summary) {
    std::map<std::string, std::string> found;
    for (value const& job : summary["jobs"].items())
      found[job["id"].text()] = job["status"].text() + (job["reused"].is_true() ? "*" : "");
    return found;
  }
};

TEST_F(sharing_jobs, read_each_byte_once_and_report_as_they_do_alone) {
  save_models(3);
  value const summary = expect_results_as_alone(readers_of(3));
  EXPECT_EQ(number(summary["bytes_read"]), 4 * bf16_bytes);
  double of_jobs = 0;
  for (value const& job : summary["jobs"].items()) of_jobs += number(job["bytes_read"]);
  EXPECT_EQ(of_jobs, 4 * bf16_bytes);
}

TEST_F(sharing_jobs, count_what_the_kernel_says_they_read) {
  if (shell("test -r /proc/self/io").exit_status != 0) GTEST_SKIP() << "this kernel does not count reads";
  save_models(3);
  write("jobs.json", "[" + join(readers_of(3), ",") + "]");
  // A shell adds its children's counts to its own as it waits for them.
  write("count.sh", "gpudiff --manifest jobs.json -q >log; sed -n 's/rchar: //p' /proc/$$/io; true");
  double const seen = std::stod(shell("sh count.sh").out);
  EXPECT_GE(seen, 4 * bf16_bytes);
  EXPECT_LT(seen, 5 * bf16_bytes);
}

TEST_F(sharing_jobs, give_a_fingerprint_from_the_counts_of_stats) {
  std::vector<double> values = reference::bell(large, 1, 0.3, 2);
  values[7] = reference::inf;
  std::vector<test_tensor> tensors{vector_of("half", dtype::f16, values), vector_of("brain", dtype::bf16, values)};
  values[70000] = reference::nan;
  save("clean.safetensors", tensors);
  tensors.push_back(vector_of("spoiled", dtype::bf16, values));
  save("spoiled.safetensors", tensors);
  expect_results_as_alone({R"({"op": "fingerprint", "inputs": ["clean.safetensors", "spoiled.safetensors"]})",
                           R"({"op": "stats", "inputs": ["clean.safetensors", "spoiled.safetensors"]})"});
}

TEST_F(sharing_jobs, keep_step_through_the_passes_that_f32_needs) {
  save_models(2, dtype::f32);
  std::vector<std::string> jobs = readers_of(2);
  double const of_one_stats = number(summary_of(jobs[1])["bytes_read"]);
  jobs.emplace_back(R"({"id": "again", "op": "stats", "inputs": ["tuned/t1.safetensors"]})");
  EXPECT_EQ(number(expect_results_as_alone(jobs)["bytes_read"]), 2 * bf16_bytes + 2 * of_one_stats);
}

TEST_F(sharing_jobs, write_what_they_write_alone) {
  save_models(2);
  std::vector<std::string> jobs = readers_of(1);
  for (unsigned i = 1; i <= 2; ++i) {
    for (auto const& [id, settings] : std::map<std::string, std::string>{
             {"plain", R"("op": "delta", "dtype": "f16")"}, {"exact", R"("op": "delta", "exact": true)"}}) {
      jobs.push_back(formatted(R"({{"id": "{0}{1}", {2}, "inputs": ["base.safetensors", "tuned/t{1}.safetensors"],
                                    "output": "out/{0}{1}.safetensors"}})",
                               id, i, settings));
    }
  }
  jobs.emplace_back(R"({"op": "cast", "dtype": "f32", "inputs": "base.safetensors", "output": "out/base.pt"})");
  jobs.emplace_back(R"({"op": "cast", "inputs": "tuned/t2.safetensors", "output": "out/copy.pt"})");
  EXPECT_EQ(number(expect_results_as_alone(jobs)["bytes_read"]), 3 * bf16_bytes);
}

TEST_F(sharing_jobs, may_have_other_formats_settings_and_the_same_file_twice) {
  shell("cp -r '" GPUDIFF_SOURCE_DIR "/tests/fixtures/gguf' .");
  save_models(1);
  expect_results_as_alone(
      {R"({"id": "a", "op": "diff", "inputs": ["gguf/blocks.gguf", "gguf/blocks.safetensors"]})",
       R"({"id": "b", "op": "stats", "inputs": ["gguf/blocks.gguf", "base.safetensors", "gguf/blocks.gguf"]})",
       R"({"id": "c", "op": "fingerprint", "inputs": ["gguf/blocks.safetensors", "gguf/blocks.gguf"]})",
       R"({"id": "d", "op": "diff", "inputs": ["base.safetensors", "base.safetensors"]})",
       R"({"id": "e", "op": "diff", "inputs": ["base.safetensors", "tuned/t1.safetensors"], "atol": 0.002})",
       R"({"id": "f", "op": "diff", "inputs": ["base.safetensors", "tuned/t1.safetensors"]})",
       R"({"id": "g", "op": "diff", "inputs": ["tuned/t1.safetensors", "base.safetensors"], "include": ["small"]})"});
}

TEST_F(sharing_jobs, fail_alone_and_resume_one_by_one) {
  save_models(2);
  std::vector<std::string> jobs = readers_of(2);
  shell("cp tuned/t2.safetensors whole; truncate -s -1 tuned/t2.safetensors");
  std::map<std::string, std::string> expected{{"diff1", "ok"},    {"stats1", "ok"},    {"fingerprint1", "ok"},
                                              {"diff2", "error"}, {"stats2", "error"}, {"fingerprint2", "error"}};
  EXPECT_EQ(statuses_in(summary_of(join(jobs, ","), "", 2)), expected);
  shell("mv whole tuned/t2.safetensors");
  for (auto& [id, status] : expected) status = status == "ok" ? "ok*" : "ok";
  value const resumed = summary_of(join(jobs, ","), "--resume");
  EXPECT_EQ(statuses_in(resumed), expected);
  EXPECT_EQ(number(resumed["bytes_read"]), 2 * bf16_bytes);
}

TEST_F(sharing_jobs, outlive_one_whose_write_fails_in_the_middle_of_their_scan) {
  save_models(1);
  std::vector<std::string> jobs = readers_of(1);
  summary_of(join(jobs, ","));
  std::map<std::string, std::string> const undisturbed = take_results();
  jobs.emplace_back(R"({"id": "big", "op": "delta", "exact": true, "output": "out/big.safetensors",
                        "inputs": ["base.safetensors", "tuned/t1.safetensors"]})");
  write("jobs.json", R"({"out": "out", "jobs": [)" + join(jobs, ",") + "]}");
  command_result const found = shell("prlimit --fsize=60000 gpudiff --manifest jobs.json --json --device cpu");
  EXPECT_EQ(statuses_in(parse_json(found.out)),
            (std::map<std::string, std::string>{
                {"diff1", "ok"}, {"stats1", "ok"}, {"fingerprint1", "ok"}, {"big", "error"}}));
  EXPECT_THAT(found.err, HasSubstr("File too large"));
  EXPECT_TRUE(take_results() == undisturbed);
}

TEST_F(sharing_jobs, wait_for_the_outputs_that_they_need) {
  save_models(1);
  std::string const jobs = R"(
    {"id": "back", "op": "diff", "inputs": ["tuned/t1.safetensors", "again.safetensors"], "check": true},
    {"id": "apply", "op": "apply", "inputs": ["base.safetensors", "d.safetensors"], "output": "again.safetensors"},
    {"id": "stats", "op": "stats", "inputs": ["base.safetensors", "tuned/t1.safetensors"]},
    {"id": "delta", "op": "delta", "exact": true, "inputs": ["base.safetensors", "tuned/t1.safetensors"],
     "output": "d.safetensors"})";
  EXPECT_EQ(statuses_in(summary_of(jobs, "--threads 3")),
            (std::map<std::string, std::string>{{"back", "ok"}, {"apply", "ok"}, {"stats", "ok"}, {"delta", "ok"}}));
}

TEST_F(sharing_jobs, stay_within_few_open_files_however_many_they_are) {
  save("base.safetensors", {vector_of("w", dtype::f32, {1, 2})});
  for (int i = 0; i < 300; ++i) save(formatted("tuned/t{}.safetensors", i), {vector_of("w", dtype::f32, {1, 3})});
  write("jobs.json",
        R"([{"op": "delta", "inputs": ["base.safetensors", "tuned/*"], "output": "d/{name}.safetensors"}])");
  command_result const found = shell("ulimit -n 200; gpudiff --manifest jobs.json -q --device cpu --threads 4");
  EXPECT_EQ(found.exit_status, 0) << found.err.substr(0, 500);
  EXPECT_THAT(load("d/t299.safetensors"), ElementsAre(vector_of("w", dtype::f32, {0, 1})));
}

TEST_F(sharing_jobs, share_a_shard_where_balance_allows) {
  save_models(4);
  std::vector<double> bytes;
  for (char const* shard : {"0/2", "1/2"}) {
    value const summary = summary_of(join(readers_of(4), ","), formatted("--shard {} --run-id r", shard));
    EXPECT_EQ(summary["jobs"].items().size(), 6);
    bytes.push_back(number(summary["bytes_read"]));
  }
  EXPECT_THAT(bytes, ElementsAre(3 * bf16_bytes, 3 * bf16_bytes));
}

}  // namespace
}  // namespace gpudiff
