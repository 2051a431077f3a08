#include <map>

#include "core/json.hpp"
#include "gpudiff/gpudiff.hpp"
#include "io/temporary.hpp"
#include "tests/support/source_tree.hpp"
#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

using testing::Contains;

class output_folders : public workspace {
 protected:
  static constexpr char const* record = ".gpudiff-folder.json";

  output_folders() {
    for (unsigned i = 0; i < 5; ++i) weights_.push_back(sample_tensor(formatted("w{}", i), dtype::f32, {10, 100}, i));
    save("model/model.safetensors", weights_);
    write("model/config.json", R"({"torch_dtype": "float32", "theta": 1.0})");
    write("model/tokenizer.model", std::string("\n\0\xFF", 3));
  }

  [[nodiscard]] std::vector<std::string> files_in(std::string const& folder) const {
    std::vector<std::string> names;
    for (std::string const& name : files()) {
      if (name.starts_with(folder)) names.push_back(name.substr(folder.size()));
    }
    return names;
  }

  /// The config that a cast to BF16 makes of this one.
  [[nodiscard]] std::string corrected(std::string const& config, std::string const& input = "model") const {
    write(input + "/config.json", config);
    run(formatted(R"({{"op": "cast", "inputs": "{}", "dtype": "bf16", "output": "out/"}})", input));
    return read("out/config.json");
  }

  std::vector<test_tensor> weights_;
};

TEST_F(output_folders, hold_one_file_if_it_fits_and_the_inputs_small_files) {
  for (char const* name : {"optimizer.pt", "trainer_state.json", "onnx/model.onnx", ".git/HEAD", "tf_model.h5"})
    write(std::string{"model/"} + name, "x");
  shell("truncate -s 100000001 model/data.txt; mv model/config.json blob; ln -s ../blob model/config.json");
  value const report = run(R"({"op": "cast", "inputs": "model", "output": "out/"})");
  EXPECT_THAT(files_in("out/"), ElementsAre(record, "config.json", "model.safetensors", "tokenizer.model"));
  EXPECT_EQ(load("out/model.safetensors"), weights_);
  EXPECT_EQ(to_json(metadata_of("out/model.safetensors")), R"({"format":"pt"})");
  EXPECT_EQ(read("out/tokenizer.model"), read("model/tokenizer.model"));
  EXPECT_EQ(shell("test ! -L out/config.json && cmp blob out/config.json").exit_status, 0);
  EXPECT_THAT(report["not_copied"].texts(),
              ElementsAre("data.txt", ".git", "onnx", "optimizer.pt", "tf_model.h5", "trainer_state.json"));
  EXPECT_EQ(number(report["bytes"]), std::stod(shell("cat out/* | wc -c").out));
  EXPECT_THAT(report["warnings"].texts(), ElementsAre(HasSubstr("data.txt: it is larger than 100 MB")));
}

TEST_F(output_folders, are_sharded_within_the_size_header_included) {
  for (auto const& [size, count] :
       std::map<std::string, std::size_t>{{"1", 5}, {"8000", 5}, {"8.5kB", 3}, {"13 KiB", 2}}) {
    SCOPED_TRACE(size);
    run(formatted(R"({{"op": "cast", "inputs": "model", "output": "out/", "shard_size": "{}", "threads": 3}})", size));
    value const index = read_json("out/model.safetensors.index.json");
    EXPECT_EQ(number(index["metadata"]["total_size"]), 5 * 4000);
    std::vector<test_tensor> found;
    for (std::size_t i = 1; i <= count; ++i) {
      std::string const name = formatted("model-0000{}-of-0000{}.safetensors", i, count);
      for (test_tensor const& entry : load("out/" + name)) {
        EXPECT_EQ(index["weight_map"][entry.name].text(), name);
        found.push_back(entry);
      }
    }
    EXPECT_EQ(found, weights_);
    EXPECT_EQ(files_in("out/").size(), count + 4);
  }
  for (char const* size : {"0", "GB", "5XB", "-1MB", "5iB"})
    EXPECT_THAT(refusal(formatted(R"({{"op": "cast", "inputs": "model", "output": "o/", "shard_size": "{}"}})", size)),
                HasSubstr("a size, such as"));
}

TEST_F(output_folders, may_have_more_shards_than_open_files) {
  std::vector<test_tensor> many;
  for (unsigned i = 0; i < 200; ++i) many.push_back(sample_tensor(formatted("w{}", i), dtype::bf16, {i % 50}, i));
  save("model/model.safetensors", many);
  EXPECT_EQ(
      shell("(ulimit -n 40; gpudiff cast model -o out/ --shard-size 1) && gpudiff diff model out --check").exit_status,
      0);
  EXPECT_TRUE(exists("out/model-00200-of-00200.safetensors"));
}

TEST_F(output_folders, correct_the_configs_dtype_and_no_other_byte) {
  EXPECT_EQ(corrected("{\n \"a\":[1e-05, Infinity,{\"dtype\":\"float32\"}],\t\"dtype\" : \"float32\" ,\"b\": 1.0,\n"
                      "\"text_config\": {\"torch_dtype\": \"float32\"}, \"mamba_dtype\": \"float32\"}"),
            "{\n \"a\":[1e-05, Infinity,{\"dtype\":\"float32\"}],\t\"dtype\" : \"bfloat16\" ,\"b\": 1.0,\n"
            "\"text_config\": {\"torch_dtype\": \"bfloat16\"}, \"mamba_dtype\": \"float32\"}");
  EXPECT_EQ(corrected(R"({"transformers_weights": "model.safetensors", "dtype": null})"), R"({ "dtype": null})");
  EXPECT_EQ(corrected(R"({"transformers_weights": "model.safetensors"})"), "{}");
  EXPECT_EQ(corrected("{broken"), "{broken");
}

TEST_F(output_folders, say_nothing_of_a_quantization_that_was_decoded) {
  shell("cp -r '" + source_tree() +
        "/tests/fixtures/packed/gptq_4/model' gptq; cp gptq/config.json gptq/quantize_config.json");
  std::string const quantization = to_json(read_json("gptq/config.json")["quantization_config"]);
  std::string const config = R"({"dtype": "float16", "quantization_config": )" + quantization + R"(, "z": 1})";
  write("gptq/quantize_config.json", quantization);
  EXPECT_EQ(corrected(config, "gptq"), R"({"dtype": "bfloat16", "z": 1})");
  EXPECT_THAT(files_in("out/"), ElementsAre(record, "config.json", "model.safetensors"));

  run(R"({"op": "cast", "inputs": "gptq", "output": "out/", "shard_size": 1})");
  EXPECT_EQ(read("out/config.json"), config);
  EXPECT_TRUE(exists("out/quantize_config.json"));
  value const places = read_json("out/model.safetensors.index.json")["weight_map"];
  std::size_t weights = 0;
  for (auto const& [name, shard] : places.members()) {
    if (!name.ends_with(".qweight")) continue;
    ++weights;
    EXPECT_EQ(places[name.substr(0, name.rfind('.')) + ".scales"].text(), shard.text());
  }
  EXPECT_GT(weights, 0);
}

TEST_F(output_folders, take_the_config_of_a_trainers_save_from_above_its_ranks) {
  shell("cp -r '" + source_tree() + "/tests/fixtures/zero' .; cp model/config.json zero/stage3");
  for (char const* input : {"zero/stage3", "zero/stage3/global_step1"}) {
    run(formatted(R"({{"op": "cast", "inputs": "{}", "output": "out/"}})", input));
    EXPECT_THAT(files_in("out/"), ElementsAre(record, "config.json", "model.safetensors"));
    EXPECT_THAT(load("out/model.safetensors"),
                testing::UnorderedElementsAreArray(load("zero/stage3_fp32.safetensors")));
  }
}

TEST_F(output_folders, take_nothing_from_around_a_file_of_any_name_and_say_so) {
  shell("cp model/model.safetensors model/other.safetensors");
  value const report = run(R"({"op": "cast", "inputs": "model/other.safetensors", "output": "out/"})");
  EXPECT_THAT(files_in("out/"), ElementsAre(record, "model.safetensors"));
  EXPECT_THAT(report["warnings"].texts(), ElementsAre(HasSubstr("no config.json")));
  EXPECT_THAT(run(R"({"op": "cast", "inputs": "model", "exclude": "w3", "output": "out/"})")["warnings"].texts(),
              Contains(HasSubstr("drops or reshapes w3")));
}

TEST_F(output_folders, never_replace_an_input_a_file_or_the_current_folder) {
  shell(
      "mkdir -p store links; mv model store/; ln -s ../store/model/model.safetensors links/; ln -s store alias; touch "
      "file");
  for (std::string const arguments : {"store/model -o store/model/", "store/model -o store/", "store/model -o alias/",
                                      "links -o store/", "links/model.safetensors -o links/"}) {
    command_result const found = shell("gpudiff cast --force " + arguments);
    EXPECT_EQ(found.exit_status, 2) << arguments;
    EXPECT_THAT(found.err, HasSubstr("input")) << arguments;
  }
  EXPECT_THAT(shell("gpudiff cast links -o file/ --force").err, HasSubstr("is a file"));
  EXPECT_THAT(shell("mkdir new; cd new; gpudiff cast ../links -o ./ --force").err, HasSubstr("current folder"));
  EXPECT_THAT(shell("gpudiff cast links -o new/ --report new/r.json").err, HasSubstr("put the report elsewhere"));
  EXPECT_EQ(load("store/model/model.safetensors"), weights_);
}

TEST_F(output_folders, are_written_through_a_link_and_inside_their_input) {
  shell("mkdir model/half; ln -s model/half link");
  std::string const job = R"({"op": "cast", "inputs": "model", "dtype": "f16", "output": "link/"})";
  std::string const first = to_json(run(job));
  EXPECT_EQ(to_json(run(job)), first);
  EXPECT_THAT(files_in("model/half/"), ElementsAre(record, "config.json", "model.safetensors", "tokenizer.model"));
  EXPECT_EQ(shell("test -L link").exit_status, 0);
}

TEST_F(output_folders, stay_as_they_were_after_a_failure) {
  run(R"({"op": "cast", "inputs": "model", "output": "out/"})");
  std::vector<std::string> const before = files();
  save("model/model.safetensors", {weights_[0], vector_of("z", dtype::f32, {1e30})});
  EXPECT_THAT(refusal(R"({"op": "cast", "inputs": "model", "dtype": "f16", "shard_size": 1, "output": "out/"})"),
              HasSubstr("overflow"));
  EXPECT_EQ(files(), before);
  EXPECT_EQ(load("out/model.safetensors"), weights_);
}

TEST_F(output_folders, of_a_killed_run_are_cleared_and_its_predecessor_put_back) {
  std::string const lock = ".out.gpudiff-0123456789abcdef.tmp";
  write(lock, "");
  write(new_folder_of(lock) + "/model.safetensors", "half");
  write(old_folder_of(lock) + "/notes.txt", "mine");
  EXPECT_THAT(refusal(R"({"op": "cast", "inputs": "model", "output": "out/"})"), HasSubstr("notes.txt"));
  EXPECT_EQ(shell("ls -A . out").out, ".:\nmodel\nout\n\nout:\nnotes.txt\n");
}

TEST_F(output_folders, in_a_manifest_are_waited_for_resumed_and_guarded) {
  auto const summary = [&](std::string const& text) {
    result const outcome = run_manifest(text, root_, true);
    EXPECT_EQ(outcome.exit_status, 0) << outcome.error << outcome.report;
    std::string states;
    for (value const whole = parse_json(outcome.report); value const& job : whole["jobs"].items())
      states += job["reused"].is_true() ? "reused " : "ran ";
    return states;
  };
  std::string const text = R"([{"op": "stats", "inputs": "model-f16/model.safetensors"},
    {"op": "diff", "inputs": ["model", "model-f16"]},
    {"op": "cast", "inputs": "model*", "dtype": "f16", "output": "{name}-f16/"}])";
  EXPECT_EQ(summary(text), "ran ran ran ");
  EXPECT_EQ(summary(text), "reused reused reused ");
  for (char const* change : {"rm model-f16/tokenizer.model", "echo >model/LICENSE", "echo >>model/tokenizer.model"}) {
    shell(change);
    EXPECT_EQ(summary(text), "ran ran ran ") << change;
  }
  EXPECT_EQ(read("model-f16/tokenizer.model"), read("model/tokenizer.model"));

  auto const error_with = [&](std::string const& other) {
    return run_manifest(R"([{"op": "cast", "inputs": "model-f16", "force": true, "output": "model/"}, )" + other + "]",
                        root_)
        .error;
  };
  EXPECT_THAT(error_with(R"({"op": "stats", "inputs": "model/model.safetensors"})"), HasSubstr("holds the input"));
  EXPECT_THAT(error_with(R"({"op": "stats", "inputs": "model-f16", "report": "model/s.csv"})"),
              HasSubstr("model/s.csv"));
  EXPECT_THAT(run_manifest(R"([{"op": "cast", "inputs": "model", "output": "gpudiff-out/"}])", root_).error,
              HasSubstr("as a whole"));
}

TEST_F(output_folders, from_a_delta_have_the_tuned_models_files) {
  shell("cp -r model tuned; echo base >model/README.md");
  save("tuned/model.safetensors", {weights_[0], vector_of("head", dtype::f32, {1, 2})});
  write("tuned/config.json", R"({"torch_dtype": "float32", "labels": 2})");
  write("tuned/empty.txt", "");
  for (std::string const delta : {"--exact -o d.safetensors", "--exact -o d/", "-o d/ --shard-size 1"}) {
    SCOPED_TRACE(delta);
    command_result const found =
        shell(formatted("gpudiff delta model tuned {} >log && gpudiff apply model {} -o out/ >log && "
                        "diff -r -x '.*' -x '*.safetensors' tuned out && gpudiff diff tuned out --check >log",
                        delta, delta.ends_with(".safetensors") ? "d.safetensors" : "d"));
    EXPECT_EQ(found.exit_status, 0) << found.out;
    EXPECT_EQ(found.err, "");
  }
  shell("rm model/tokenizer.model");
  EXPECT_THAT(shell("gpudiff apply model d.safetensors -o out/").err, HasSubstr("expects tokenizer.model"));
}

}  // namespace
}  // namespace gpudiff
