#include <set>

#include "core/json.hpp"
#include "core/text.hpp"
#include "gpudiff/gpudiff.hpp"
#include "tests/compat/released.hpp"

// What a flag does to a report or an output is in commands.txt. Here are the flags whose effect is elsewhere.
namespace gpudiff {
namespace {

using released_flags = released_inputs;
using released_options = for_each_release<released_inputs>;
INSTANTIATE_TEST_SUITE_P(, released_options, testing::ValuesIn(releases), name_of_release);

TEST_P(released_options, are_all_parsed_as_they_were) {
  for (value const& entry : released_lines("options.jsonl")) {
    std::string const command = "gpudiff " + entry["command"].text();
    SCOPED_TRACE(command);
    command_result const help = shell(command + " --help");
    ASSERT_EQ(help.exit_status, 0);
    for (auto const& [flag, takes_value] : entry["takes_value"].members()) {
      // An op's help leaves out those of these that do not act on it.
      if (!any_glob_matches({"-o", "--output", "--force", "--dry-run", "--tables", "--device"}, flag)) {
        EXPECT_THAT(help.out, testing::ContainsRegex(" " + flag + "[ ,]"));
      }
      // A switch that took a value would swallow --version, and a value that was not taken would be an unknown flag.
      std::string const given = formatted("{} {}{}", command, flag, takes_value.is_true() ? " --value" : "");
      EXPECT_EQ(shell(given + " --version").out, formatted("gpudiff {}\n", version())) << flag;
    }
    EXPECT_EQ(shell(command + " -h").out, help.out);
    EXPECT_EQ(shell(command + " --no-such-flag --version").exit_status, 2);
  }
}

TEST_F(released_flags, of_every_op_reach_each_of_them) {
  std::set<std::string> ops;
  for (value const& entry : released_lines("reports.jsonl")) {
    if (entry["report"]["op"].is_null() || !ops.insert(entry["report"]["op"].text()).second) continue;
    std::string const& arguments = entry["arguments"].text();
    SCOPED_TRACE(arguments);
    command_result const done = shell("rm -f r.json; gpudiff " + arguments + " --report r.json --json --threads 1");
    EXPECT_EQ(read("r.json"), done.out);
    for (auto const& [flag, complaint] : {std::pair{"--include no.such.name", "no.such.name"},
                                          {"--device cuda:99", "cuda"},
                                          {"--threads 0", "threads"}}) {
      if (ops.size() == 1 && complaint == std::string{"cuda"}) continue;  // inspect reads no values.
      command_result const refused = shell(formatted("gpudiff {} {}", arguments, flag));
      EXPECT_EQ(refused.exit_status, 2) << flag;
      EXPECT_THAT(lower_case(refused.err), HasSubstr(complaint));
    }
  }
  EXPECT_EQ(ops.size(), 14);
}

TEST_F(released_flags, choose_what_is_printed) {
  EXPECT_EQ(shell("gpudiff inspect base --keys --include 'layers.*'").out, "layers.10.w,[3, 4]\nlayers.9.w,[4, 6]\n");
  std::vector<test_tensor> many;
  many.reserve(200);
  for (int i = 0; i < 200; ++i) many.push_back(vector_of(formatted("t{}", i), dtype::f32, {1}));
  save("many", many);
  EXPECT_THAT(shell("gpudiff stats many").out, Not(HasSubstr("t150")));
  EXPECT_THAT(shell("gpudiff stats many --all").out, HasSubstr("t150"));
  EXPECT_THAT(shell("gpudiff inspect sd --tables tables").err, HasSubstr("warning"));
  for (std::string const quiet : {"-q", "--quiet"})
    EXPECT_EQ(shell("gpudiff inspect sd --tables tables " + quiet).err, "");
  EXPECT_EQ(shell("gpudiff stats base").err, "");
  for (std::string const verbose : {"-v", "--verbose"})
    EXPECT_THAT(shell("gpudiff stats base " + verbose).err, HasSubstr("cpu"));
  shell("gpudiff stats base -o r.json");
  EXPECT_EQ(read_json("r.json")["op"].text(), "stats");
}

TEST_F(released_flags, of_a_manifest_run_place_its_files_and_reach_its_jobs) {
  write("one.json", R"([{"id": "s", "op": "stats", "inputs": ["base"]}])");
  report_of("--manifest - --out elsewhere --report r.json --include layers.* --exclude *.9.* <one.json");
  EXPECT_THAT(names_in(read_json("elsewhere/s.json")["models"].items().at(0)["tensors"]), ElementsAre("layers.10.w"));
  EXPECT_EQ(read("r.json"), read("elsewhere/summary.json"));
}

TEST_F(released_flags, of_submit_reach_slurm_and_the_shards) {
  // It runs each script at once, as two tasks if it is an array.
  write("bin/sbatch", R"(#!/bin/sh
echo "$@" >>sbatch.log
for script; do :; done
case "$*" in *--array*) tasks="0 1" ;; *) tasks=0 ;; esac
for task in $tasks; do SLURM_ARRAY_TASK_ID=$task sh "$script" >/dev/null; done
echo 7
)");
  std::string const submit =
      "chmod +x bin/sbatch; PATH=$PWD/bin:$PATH gpudiff submit --manifest jobs.json --shards 2 --out there ";
  EXPECT_THAT(shell(submit + "--dry-run -- -p big").out, AllOf(HasSubstr("--array=0-1"), HasSubstr("-p big")));
  EXPECT_FALSE(exists("sbatch.log"));
  EXPECT_THAT(broken_promises(parse_json(shell(submit + "--run-id first --json").out),
                              object{{"schema", 1}, {"run_id", "first"}, {"array_job", "7"}, {"collect_job", "7"}}),
              IsEmpty());
  command_result const waited = shell(submit + "--wait --resume --json");
  EXPECT_EQ(waited.exit_status, 1);
  EXPECT_THAT(read("sbatch.log"), HasSubstr("--wait"));
  EXPECT_TRUE(parse_json(waited.out)["jobs"].items().at(0)["reused"].is_true());
}

TEST_F(released_flags, of_doctor_and_the_printing_commands_act) {
  auto const first_kernel = [&](std::string const& flags) {
    return parse_json(shell("CUDA_VISIBLE_DEVICES= gpudiff doctor --json " + flags).out)["backends"]
        .items()
        .at(0)["kernels"]
        .items()
        .at(0);
  };
  EXPECT_THAT(broken_promises(first_kernel(""), object{{"kernel", "moments"}, {"passed", true}, {"gb_per_s", nullptr}}),
              IsEmpty());
  EXPECT_GT(number(first_kernel("--rates")["gb_per_s"]), 0);
  EXPECT_THAT(parse_json(shell("gpudiff schema").out)["$schema"].text(), HasSubstr("json-schema.org"));
  EXPECT_THAT(shell("gpudiff man").out, HasSubstr(".TH"));
  EXPECT_THAT(shell("gpudiff completion").out, HasSubstr("complete "));
}

}  // namespace
}  // namespace gpudiff
