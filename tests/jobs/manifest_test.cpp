#include "core/json.hpp"
#include "gpudiff/gpudiff.hpp"
#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

class manifests : public workspace {
 protected:
  manifests() {
    save("base.safetensors", {vector_of("w", dtype::f32, {1, 2})});
    save("tuned/sst2/model.safetensors", {vector_of("w", dtype::f32, {1, 3})});
    save("tuned/qwen2.5/model.safetensors", {vector_of("w", dtype::f32, {1, 4})});
  }

  /// "id:status" for each job, with a star if it was reused.
  std::vector<std::string> statuses(std::string const& text, int exit_status = 0, bool resume = false) {
    result const outcome = run_manifest(text, root_, resume);
    EXPECT_EQ(outcome.exit_status, exit_status) << outcome.error << outcome.report;
    summary_ = outcome.report.empty() ? value{} : parse_json(outcome.report);
    std::vector<std::string> found;
    for (value const& job : summary_["jobs"].items())
      found.push_back(job["id"].text() + ":" + job["status"].text() + (job["reused"].is_true() ? "*" : ""));
    return found;
  }

  /// The error for a manifest whose first job is sound, and must not have run.
  std::string rejection(std::string const& second_job, std::string const& rest = {}) {
    result const outcome = run_manifest(
        R"({"jobs": [{"id": "a", "op": "stats", "inputs": ["base.safetensors"]}, )" + second_job + "]" + rest + "}",
        root_);
    EXPECT_EQ(outcome.exit_status, 2);
    EXPECT_FALSE(exists("gpudiff-out"));
    return outcome.error;
  }

  value summary_;
};

TEST_F(manifests, a_glob_makes_a_job_for_each_match) {
  EXPECT_THAT(statuses(R"({"out": "reports", "defaults": {"dtype": "bf16"}, "jobs": [
    {"op": "delta", "inputs": ["base.safetensors", "tuned/*/model.safetensors"], "output": "deltas/{name}.safetensors"},
    {"id": "d", "op": "diff", "inputs": ["base.safetensors", "tuned/*"], "report": "{name}.txt"},
    {"op": "stats", "inputs": ["deltas/*"]}]})"),
              ElementsAre("delta-qwen2.5:ok", "delta-sst2:ok", "d-qwen2.5:ok", "d-sst2:ok", "stats-deltas:ok"));
  EXPECT_THAT(load("deltas/sst2.safetensors"), ElementsAre(vector_of("w", dtype::bf16, {0, 1})));
  EXPECT_EQ(read_json("reports/stats-deltas.json")["models"].items().size(), 2);
  EXPECT_THAT(read("sst2.txt"), HasSubstr("Different"));
  EXPECT_EQ(to_json(read_json("reports/summary.json")), to_json(summary_));
  EXPECT_EQ(summary_["jobs"].items()[3]["report"].text(), "d-sst2.json");
  // Three models of 8 bytes, and two deltas of 4.
  EXPECT_EQ(number(summary_["bytes_read"]), 3 * 8 + 2 * 4);
}

TEST_F(manifests, a_glob_does_not_match_what_its_own_job_wrote) {
  std::string const text = R"([{"op": "cast", "inputs": ["*.safetensors"], "output": "{name}.f16.safetensors"}])";
  EXPECT_THAT(statuses(text), ElementsAre("cast-base:ok"));
  EXPECT_THAT(statuses(text), ElementsAre("cast-base:ok"));
}

TEST_F(manifests, made_up_ids_do_not_clash_and_brackets_may_be_a_name) {
  save("old [v1]/model.safetensors", {});
  EXPECT_THAT(
      statuses(
          R"([{"op": "stats", "inputs": "tuned/sst2/model.safetensors"}, {"op": "stats", "inputs": "old [v1]/model.safetensors"}])"),
      ElementsAre("stats-model:ok", "stats-model-2:ok"));
}

TEST_F(manifests, is_read_as_people_save_it) {
  std::string const text =
      "// nightly\r\n{\"Jobs\": [\r\n {\"op\": \"DELTA\", \"inputs\": [\"base.safetensors\", \"tuned/sst2\",], /* x */ "
      "\"save-dtype\": \"BFloat16\",},\r\n],}";
  std::string utf16 = "\xFF\xFE";
  for (char const c : text) utf16 += {c, '\0'};
  for (std::string const& bytes : {text, "\xEF\xBB\xBF" + text, utf16, utf16.substr(2)}) {
    EXPECT_THAT(statuses(bytes), ElementsAre("delta-sst2:ok"));
    EXPECT_EQ(load("model_deltas/delta_sst2.safetensors")[0].type, dtype::bf16);
  }
}

TEST_F(manifests, is_checked_whole_before_any_job_runs) {
  EXPECT_THAT(rejection(R"({"op": "dif", "inputs": ["a", "b"]})"),
              AllOf(HasSubstr("jobs[1]"), HasSubstr("did you mean 'diff'")));
  EXPECT_THAT(rejection(R"({"op": "delta", "inputs": ["a", "b"], "dtpye": "f16"})"),
              AllOf(HasSubstr("jobs[1]"), HasSubstr("did you mean 'dtype'")));
  EXPECT_THAT(rejection(R"({"op": "diff", "inputs": ["a"]})"), HasSubstr("takes 2 inputs"));
  EXPECT_THAT(rejection(R"({"op": "diff", "inputs": ["a", "b"], "atol": -1})"), HasSubstr("atol: expected a number"));
  EXPECT_THAT(rejection(R"({"op": "cast", "inputs": ["a"]})"), HasSubstr("needs an output"));
  EXPECT_THAT(rejection(R"({"op": "cast", "inputs": ["a"], "output": "a.onnx"})"), HasSubstr("a.onnx"));
  EXPECT_THAT(rejection(R"({"op": "stats", "inputs": ["${GPUDIFF_UNSET}/a"]})"), HasSubstr("GPUDIFF_UNSET"));
  EXPECT_THAT(rejection("", R"(, "defaults": {"dtype": "f17"})"), HasSubstr("defaults: dtype"));
  EXPECT_THAT(rejection("", R"(, "defaults": {"thread": 2})"), HasSubstr("did you mean 'threads'"));
  EXPECT_THAT(rejection("", R"(, "default": {})"), HasSubstr("did you mean 'defaults'"));
}

TEST_F(manifests, ids_and_outputs_must_not_collide) {
  EXPECT_THAT(rejection(R"({"id": "a", "op": "stats", "inputs": ["x"]})"), HasSubstr("duplicate id 'a'"));
  EXPECT_THAT(rejection(R"({"id": "../a", "op": "stats", "inputs": ["x"]})"), HasSubstr("'/'"));
  EXPECT_THAT(rejection(R"({"id": "summary", "op": "stats", "inputs": ["x"]})"), HasSubstr("reserved"));
  EXPECT_THAT(rejection(R"({"op": "cast", "inputs": ["tuned/*"], "output": "one.safetensors"})"),
              HasSubstr("put {name} in it"));
  EXPECT_THAT(rejection(R"({"op": "stats", "inputs": ["x"], "report": "./gpudiff-out/a.json"})"),
              HasSubstr("output of job 'a'"));
  EXPECT_THAT(
      rejection(
          R"({"op": "cast", "inputs": ["x.safetensors"], "output": "y.safetensors"}, {"op": "cast", "inputs": ["y.safetensors"], "output": "x.safetensors"})"),
      HasSubstr("cycle"));
}

TEST_F(manifests, a_bad_input_fails_its_own_job_and_skips_those_that_need_it) {
  write("cut.safetensors", read("base.safetensors").substr(0, 20));
  EXPECT_THAT(statuses(R"([{"id": "late", "op": "stats", "inputs": ["good.safetensors"]},
    {"id": "needy", "op": "stats", "inputs": ["bad.safetensors"]},
    {"id": "bad", "op": "cast", "inputs": ["cut.safetensors"], "output": "bad.safetensors"},
    {"id": "good", "op": "cast", "inputs": ["base.safetensors"], "output": "good.safetensors"},
    {"id": "none", "op": "diff", "inputs": ["base.safetensors", "absent/*"]},
    {"id": "check", "op": "diff", "inputs": ["base.safetensors", "tuned/sst2"], "check": true}])",
                       2),
              ElementsAre("late:ok", "needy:skipped", "bad:error", "good:ok", "none:error", "check:failed"));
  EXPECT_THAT(summary_["jobs"].items()[2]["error"].text(), HasSubstr("cut.safetensors: truncated"));
  EXPECT_FALSE(exists("bad.safetensors"));
}

TEST_F(manifests, resume_reruns_just_what_changed) {
  auto const text = [](char const* type) {
    return formatted(
        R"([{{"id": "d", "op": "delta", "inputs": ["base.safetensors", "tuned/sst2"], "output": "d.safetensors", "dtype": "{}"}},
      {{"id": "s", "op": "stats", "inputs": ["d.safetensors"]}},
      {{"id": "c", "op": "diff", "inputs": ["base.safetensors", "tuned/qwen2.5"], "check": true}}])",
        type);
  };
  statuses(text("f32"), 1);
  EXPECT_THAT(statuses(text("float32"), 1, true), ElementsAre("d:ok*", "s:ok*", "c:failed*"));
  EXPECT_THAT(statuses(text("f16"), 1, true), ElementsAre("d:ok", "s:ok", "c:failed*"));
  shell("rm gpudiff-out/s.json; cp base.safetensors new; mv new tuned/qwen2.5/model.safetensors");
  EXPECT_THAT(statuses(text("f16"), 0, true), ElementsAre("d:ok*", "s:ok", "c:ok"));
  write("gpudiff-out/.gpudiff/c.json", "{");
  shell("rm d.safetensors");
  EXPECT_THAT(statuses(text("f16"), 0, true), ElementsAre("d:ok", "s:ok", "c:ok"));
}

}  // namespace
}  // namespace gpudiff
