#include "cli/progress.hpp"
#include "core/json.hpp"
#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

using testing::StartsWith;

class command_line : public workspace {
 protected:
  command_line() {
    save("a.safetensors",
         {vector_of("still", dtype::f32, {1}), vector_of("w,1", dtype::f32, {1, 2}), vector_of("x", dtype::f32, {1})});
    save("b.safetensors",
         {vector_of("still", dtype::f32, {1}), vector_of("w,1", dtype::f32, {1, 3}), vector_of("x", dtype::f32, {9})});
  }
};

TEST_F(command_line, diff_gives_the_verdict_then_what_moved_most) {
  command_result const found = shell("gpudiff diff a.safetensors b.safetensors");
  EXPECT_EQ(found.exit_status, 0);
  EXPECT_THAT(found.out,
              AllOf(StartsWith("Different: 2 of 3 compared tensors changed\n"),
                    testing::ContainsRegex("  x .*\n  w,1 "), Not(HasSubstr("still")), Not(HasSubstr("\x1b"))));
  EXPECT_EQ(found.err, "");
  EXPECT_EQ(shell("gpudiff diff a.safetensors b.safetensors --check").exit_status, 1);
}

TEST_F(command_line, options_take_every_usual_form) {
  command_result const found = shell(
      "gpudiff --threads 2 DIFF --file1=a.safetensors --file2 b.safetensors --include w,1 --include=x -or.json --json");
  EXPECT_THAT(names_in(parse_json(found.out)["tensors"]), ElementsAre("w,1", "x"));
  EXPECT_EQ(read("r.json"), found.out);
  EXPECT_EQ(
      shell(
          "cp a.safetensors ./-a; gpudiff delta --output_path d.safetensors --save_dtype bfloat16 -- -a b.safetensors")
          .exit_status,
      0);
  EXPECT_EQ(load("d.safetensors")[0].type, dtype::bf16);
}

TEST_F(command_line, short_options_group_and_values_may_look_like_options) {
  EXPECT_EQ(shell("gpudiff -qvo -old.json diff a.safetensors b.safetensors --Structure_Only --check=no").exit_status,
            0);
  EXPECT_THAT(read("-old.json"), HasSubstr(R"("total": null)"));
  EXPECT_EQ(shell("gpudiff stats a.safetensors -qosub/r.txt --exclude=$(printf %0100000d 1)").exit_status, 0);
  EXPECT_TRUE(exists("sub/r.txt"));
  for (char const* unknown : {"--frobnicate", "-qz", "-z.y"}) {
    EXPECT_THAT(shell(formatted("gpudiff stats a.safetensors {}", unknown)).err,
                AllOf(HasSubstr("unknown option"), Not(HasSubstr("did you mean"))));
  }
}

TEST_F(command_line, the_library_expands_paths_as_a_manifest_does) {
  ASSERT_EQ(setenv("GPUDIFF_TEST_NAME", "a", 1), 0);
  value const found =
      run(R"({"op": "stats", "inputs": "${GPUDIFF_TEST_NAME}.safetensors", "report": "${GPUDIFF_TEST_NAME}.csv"})");
  EXPECT_EQ(found["models"].items()[0]["path"].text(), "a.safetensors");
  EXPECT_TRUE(exists("a.csv"));
  EXPECT_THAT(refusal(R"({"op": "stats", "inputs": "~/no such model"})"), Not(HasSubstr("~")));
}

TEST_F(command_line, mistakes_get_exit_2_and_a_hint) {
  for (auto const& [arguments, hint] :
       std::map<std::string, std::string>{{"", "Usage"},
                                          {"stat a", "did you mean 'stats'"},
                                          {"diff a b --chekc", "did you mean '--check'"},
                                          {"diff a b --atol", "needs a value"},
                                          {"stats a --threads 0", "--threads: expected"},
                                          {"stats absent", "absent: cannot open: No such file"},
                                          {"jobs.json", "--manifest jobs.json"},
                                          {"stats a.safetensors --device cuda:99", "--device cpu"},
                                          {"--manifest absent.json", "absent.json"}}) {
    command_result const found = shell("gpudiff " + arguments);
    EXPECT_EQ(found.exit_status, 2) << arguments;
    EXPECT_THAT(found.err, HasSubstr(hint));
    EXPECT_EQ(found.out, "");
  }
}

TEST_F(command_line, help_version_and_schema_come_from_the_declarations) {
  EXPECT_THAT(shell("gpudiff --help").out, AllOf(HasSubstr("gpudiff delta BASE TUNED"), HasSubstr("--resume")));
  EXPECT_THAT(shell("gpudiff diff --help").out, HasSubstr("--structure-only"));
  EXPECT_THAT(shell("gpudiff --version").out, testing::MatchesRegex("gpudiff [0-9.]+\n"));
  EXPECT_TRUE(shell("gpudiff schema").out == read_file(GPUDIFF_SOURCE_DIR "/docs/manifest.schema.json"))
      << "run: gpudiff schema > docs/manifest.schema.json";
}

TEST_F(command_line, help_groups_the_ops_by_purpose) {
  std::string const help = shell("gpudiff --help").out;
  std::size_t last = 0;
  for (char const* next : {"compare and check:", "gpudiff audit", "Write a model:", "gpudiff merge", "Diffusion model:",
                           "gpudiff prune", "cluster:", "gpudiff submit", "Set up:", "gpudiff doctor"}) {
    last = help.find(next, last);
    ASSERT_NE(last, std::string::npos) << next;
  }
}

TEST_F(command_line, an_ops_help_lists_only_the_options_that_act_on_it) {
  auto const listed = [&](std::string const& op) {
    std::string const help = shell("gpudiff " + op + " --help").out;
    std::vector<std::string> flags{"--output", "--force", "--dry-run", "--tables", "--device"};
    std::erase_if(flags, [&](std::string const& flag) { return help.find(flag + " ") == std::string::npos; });
    return flags;
  };
  EXPECT_THAT(listed("inspect"), ElementsAre("--tables"));
  EXPECT_THAT(listed("diff"), ElementsAre("--device"));
  EXPECT_THAT(listed("cast"), ElementsAre("--output", "--force", "--dry-run", "--device"));
  EXPECT_THAT(listed("prune"), ElementsAre("--output", "--force", "--dry-run", "--tables", "--device"));
  EXPECT_EQ(shell("gpudiff stats a.safetensors --force --tables none").exit_status, 0);
}

TEST_F(command_line, manifest_paths_are_relative_to_it_and_expand_variables) {
  write("sub/jobs.json", R"([{"id": "d", "op": "diff", "inputs": ["../a.safetensors", "~/${NAME}.safetensors"]}])");
  command_result const dry = shell("HOME=$PWD NAME=b gpudiff --manifest sub/jobs.json --dry-run");
  EXPECT_THAT(dry.out, HasSubstr("diff ../a.safetensors " + path("b.safetensors")));
  EXPECT_FALSE(exists("sub/gpudiff-out"));
  EXPECT_EQ(shell("HOME=$PWD NAME=b gpudiff --manifest sub/jobs.json").exit_status, 0);
  EXPECT_TRUE(exists("sub/gpudiff-out/d.json"));
  command_result const piped =
      shell("cd sub; HOME=.. NAME=b gpudiff --manifest - --out ../elsewhere --json < jobs.json");
  EXPECT_EQ(piped.out, read("elsewhere/summary.json"));
}

TEST_F(command_line, a_report_never_replaces_the_manifest) {
  write("jobs.json", R"({"out": ".", "jobs": [{"id": "jobs", "op": "stats", "inputs": ["a.safetensors"]}]})");
  EXPECT_THAT(shell("gpudiff --manifest jobs.json").err, HasSubstr("the manifest itself"));
}

TEST_F(command_line, a_write_that_does_not_fit_leaves_the_earlier_output_and_nothing_else) {
  save("large", {vector_of("w", dtype::f32, std::vector<double>(100000))});
  write("out.safetensors", "earlier");
  command_result const found = shell("ulimit -f 64; gpudiff cast large -o out.safetensors");
  EXPECT_EQ(found.exit_status, 2);
  EXPECT_THAT(found.err, AllOf(HasSubstr("out.safetensors"), HasSubstr("File too large")));
  EXPECT_EQ(read("out.safetensors"), "earlier");
  EXPECT_THAT(files(), ElementsAre("a.safetensors", "b.safetensors", "large", "out.safetensors"));
  EXPECT_EQ(shell("gpudiff stats large > /dev/full").exit_status, 2);
}

TEST_F(command_line, many_shards_fit_a_small_limit_of_open_files) {
  std::string weight_map;
  for (int i = 0; i < 200; ++i) {
    save(formatted("m/{}.safetensors", i), {vector_of(formatted("w{}", i), dtype::f32, {1})});
    weight_map += formatted(R"({1}"w{0}": "{0}.safetensors")", i, i == 0 ? "" : ",");
  }
  write("m/model.safetensors.index.json", R"({"weight_map": {)" + weight_map + "}}");
  EXPECT_THAT(shell("ulimit -n 100; gpudiff diff m m").out, StartsWith("Identical: 200 tensors"));
}

TEST_F(command_line, the_examples_run) {
  command_result const found =
      shell("cp -r '" GPUDIFF_SOURCE_DIR "/examples' .; gpudiff --manifest examples/jobs.json");
  EXPECT_EQ(found.exit_status, 1) << found.err;
  EXPECT_THAT(found.out, AllOf(StartsWith("7 jobs: 6 ok, 1 failed"), HasSubstr("roll back to run/step-500"),
                               HasSubstr("examples/out/index.html")));
}

TEST(progress, shows_bytes_rate_and_time_left) {
  EXPECT_EQ(progress_line(1'000'000'000, 4'000'000'000, 25),
            "[#####---------------]  25%  1.00 GB of 4.00 GB  40.0 MB/s  1:15 left");
}

}  // namespace
}  // namespace gpudiff
