#include "core/json.hpp"
#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

using writing_ops = workspace;

TEST_F(writing_ops, delta_holds_what_the_original_script_writes) {
  test_tensor const added_ids = vector_of("new_ids", dtype::i64, {5});
  save("base", {vector_of("w", dtype::bf16, {1, 2}), vector_of("ids", dtype::i64, {1}),
                vector_of("grown", dtype::f32, {1}), vector_of("old", dtype::f32, {1})});
  save("tuned.v2.safetensors", {vector_of("w", dtype::f32, {1.5, 1}), vector_of("ids", dtype::i64, {2}),
                                vector_of("grown", dtype::f32, {1, 2}), vector_of("new", dtype::f32, {7}), added_ids});
  value const report = run(R"({"op": "delta", "inputs": ["base", "tuned.v2.safetensors"], "save_dtype": "float16"})");
  EXPECT_THAT(load("model_deltas/delta_tuned.v2.safetensors"),
              ElementsAre(added_ids, vector_of("new", dtype::f16, {7}), vector_of("w", dtype::f16, {0.5, -1})));
  EXPECT_EQ(to_json(array{report["written"], report["diffed"], report["added"], report["removed"], report["skipped"]}),
            R"([3,["w"],["new","new_ids"],["old"],["grown","ids"]])");
}

TEST_F(writing_ops, cast_changes_floats_and_leaves_the_rest) {
  test_tensor const ids = vector_of("ids", dtype::i32, {1, 2});
  test_tensor const norm = vector_of("norm", dtype::f32, {1.001});
  save("m", {vector_of("w", dtype::f32, {0.5, 1e-30}), ids, norm});
  value const report =
      run(R"({"op": "cast", "inputs": ["m"], "dtype": "FP16", "keep_dtype": "n*", "output": "out.safetensors"})");
  EXPECT_THAT(load("out.safetensors"), ElementsAre(norm, ids, vector_of("w", dtype::f16, {0.5, 0})));
  EXPECT_EQ(number(report["underflowed"]), 1);
  EXPECT_EQ(number(report["bytes"]), read("out.safetensors").size());
}

TEST_F(writing_ops, what_is_written_reads_back_equal) {
  std::mt19937 random{11};
  for (int round = 0; round < 10; ++round) {
    std::vector<test_tensor> tensors;
    for (int i = 0; i < 30; ++i) {
      auto const type = static_cast<dtype>(random() % (static_cast<unsigned>(dtype::u64) + 1));
      shape const dims{random() % 4, i == 0 ? 4 * (random() % 20000) : 4 * (random() % 50)};
      tensors.push_back({formatted("t{}", i), type, dims, std::string(byte_size(type, dims), '\0')});
      for (char& byte : tensors.back().bytes) byte = static_cast<char>(random());
    }
    save("m", tensors);
    run(R"({"op": "cast", "inputs": ["m"], "output": "out.safetensors"})");
    EXPECT_TRUE(testing::Value(load("out.safetensors"), testing::UnorderedElementsAreArray(tensors))) << round;
  }
}

TEST_F(writing_ops, overflow_is_refused_and_the_earlier_output_stays) {
  save("m", {vector_of("w", dtype::f32, {70000, 1})});
  write("out.safetensors", "earlier");
  std::string const job = R"({"op": "cast", "inputs": ["m"], "dtype": "f16", "output": "out.safetensors")";
  EXPECT_THAT(refusal(job + "}"), AllOf(HasSubstr("'w'"), HasSubstr("overflow"), HasSubstr("--force")));
  EXPECT_EQ(read("out.safetensors"), "earlier");
  EXPECT_THAT(files(), ElementsAre("m", "out.safetensors"));
  EXPECT_EQ(number(run(job + R"(, "force": true})")["overflowed"]), 1);
  EXPECT_THAT(load("out.safetensors")[0].values(), ElementsAre(reference::inf, 1));
}

TEST_F(writing_ops, a_dry_run_reports_and_writes_nothing) {
  save("m", {vector_of("w", dtype::f32, {70000, 1})});
  std::string const job = R"({"op": "cast", "inputs": ["m"], "dtype": "f16", "output": "new/out.safetensors")";
  value const report = run(job + R"(, "dry_run": true})");
  EXPECT_FALSE(exists("new"));
  EXPECT_THAT(report["warnings"].texts(), ElementsAre(HasSubstr("would be refused")));
  run(job + R"(, "force": true})");
  EXPECT_EQ(number(report["bytes"]), read("new/out.safetensors").size());
}

TEST_F(writing_ops, an_output_that_is_an_input_is_refused_by_any_path) {
  save("m/shard.safetensors", {vector_of("w", dtype::f32, {1})});
  write("m/model.safetensors.index.json", R"({"weight_map": {"w": "shard.safetensors"}})");
  shell("ln m/shard.safetensors hard.safetensors; ln -s m/shard.safetensors soft.safetensors; ln -s m linked");
  for (char const* output : {"m/shard.safetensors", "hard.safetensors", "soft.safetensors", "linked/shard.safetensors",
                             "absent/../linked/shard.safetensors"}) {
    EXPECT_THAT(refusal(formatted(R"({{"op": "cast", "inputs": ["m"], "force": true, "output": "{}"}})", output)),
                HasSubstr("is the input"));
  }
  EXPECT_THAT(refusal(R"({"op": "stats", "inputs": ["m"], "report": "m/model.safetensors.index.json"})"),
              HasSubstr("is the input"));
  EXPECT_THAT(refusal(R"({"op": "stats", "inputs": ["m"], "output": "other.safetensors"})"),
              HasSubstr("kind of report"));
}

TEST_F(writing_ops, metadata_stays_but_for_hashes_that_went_stale) {
  save("m", {vector_of("w", dtype::f32, {1})},
       R"({"format": "pt", "ss_sd_model_hash": "base", "sshs_model_hash": "own"})");
  run(R"({"op": "cast", "inputs": ["m"], "output": "same.safetensors"})");
  run(R"({"op": "cast", "inputs": ["m"], "dtype": "bf16", "output": "cast.safetensors"})");
  EXPECT_EQ(to_json(metadata_of("same.safetensors")), to_json(metadata_of("m")));
  EXPECT_EQ(to_json(metadata_of("cast.safetensors")), R"({"format":"pt","ss_sd_model_hash":"base"})");
}

TEST_F(writing_ops, reports_and_outputs_are_the_same_bytes_on_any_thread_count) {
  for (unsigned const seed : {1, 2}) {
    std::vector<test_tensor> tensors{sample_tensor("large", dtype::f32, {700, 1001}, seed),
                                     sample_tensor("half", dtype::bf16, {150001}, seed)};
    for (unsigned i = 0; i < 200; ++i)
      tensors.push_back(sample_tensor(formatted("small.{}", i), dtype::f32, {i}, seed + i));
    save(formatted("m{}", seed), tensors);
  }
  for (char const* op :
       {R"("diff")", R"("stats")", R"("fingerprint")", R"("delta", "dtype": "bf16", "output": "d.safetensors")"}) {
    std::set<std::string> results;
    for (int const threads : {1, 2, 7}) {
      std::string const report =
          to_json(run(formatted(R"({{"op": {}, "inputs": ["m1", "m2"], "threads": {}}})", op, threads)));
      results.insert(report + (exists("d.safetensors") ? read("d.safetensors") : ""));
    }
    EXPECT_EQ(results.size(), 1) << op;
  }
}

}  // namespace
}  // namespace gpudiff
