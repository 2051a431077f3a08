#include "core/json.hpp"
#include "formats/open.hpp"
#include "formats/pickle/write.hpp"
#include "formats/zip/write.hpp"
#include "tests/support/fixture_workspace.hpp"

namespace gpudiff {
namespace {

using pickle::opcode;
using testing::Contains;
using testing::UnorderedElementsAreArray;

/// A copy of tests/fixtures, which the real libraries wrote.
class fixtures : public fixture_workspace {
 protected:
  fixtures() : fixture_workspace{"."} {}

  [[nodiscard]] std::string problem_with(std::string const& name) const {
    return error_of([&] { static_cast<void>(contents(name)); });
  }

  /// A torch file with this pickle and one storage of four floats.
  void write_archive(std::string const& pickled) const {
    zip::layout_builder records;
    records.add("a/data.pkl", pickled);
    records.add("a/data/0", reference::encode(dtype::f32, {1, 2, 3, 4}));
    write("crafted", records.finish().framing[0].bytes);
  }

  static pickle::writer& view(pickle::writer& out, int offset, shape const& dims, shape const& strides) {
    out.global("torch._utils", "_rebuild_tensor")
        .op(opcode::mark)
        .op(opcode::mark)
        .text("storage")
        .global("torch", "FloatStorage");
    out.text("0").text("cuda:1").integer(4).op(opcode::tuple).op(opcode::binpersid);
    return out.integer(offset).tuple_of(dims).tuple_of(strides).op(opcode::tuple).op(opcode::reduce);
  }
};

TEST_F(fixtures, one_model_in_every_container_has_the_same_tensors_and_digest) {
  std::set<std::string> digests;
  for (char const* name : {"model.safetensors", "sharded", "dcp", "torch/zip_protocol2.ckpt",
                           "torch/zip_protocol3.ckpt", "torch/zip_protocol4.ckpt", "torch/zip_protocol5.ckpt",
                           "torch/zip_deflated.ckpt", "torch/legacy_protocol2.ckpt", "torch/legacy_protocol4.ckpt"}) {
    EXPECT_THAT(contents(name), UnorderedElementsAreArray(load("model.safetensors"))) << name;
    digests.insert(
        run(formatted(R"({{"op": "fingerprint", "inputs": "{}"}})", name))["models"].items().at(0)["digest"].text());
  }
  EXPECT_EQ(digests.size(), 1);
}

TEST_F(fixtures, scalars_become_metadata_and_other_objects_are_listed) {
  for (char const* name : {"torch/zip_protocol2.ckpt", "torch/zip_protocol5.ckpt", "torch/legacy_protocol2.ckpt"}) {
    checkpoint const index = open(name);
    EXPECT_EQ(to_json(index.metadata), R"({"epoch":3,"global_step":470000,"loss":0.25})");
    EXPECT_THAT(index.foreign_globals, AllOf(Contains("argparse.Namespace"), Not(Contains(HasSubstr("torch")))));
    EXPECT_THAT(messages_of(index), ElementsAre(HasSubstr("'ema' was not read")));
  }
  EXPECT_EQ(to_json(open("dcp").metadata), R"({"step":7})");
  EXPECT_THAT(unread("dcp"), ElementsAre("optimizer"));
}

TEST_F(fixtures, root_chooses_a_part) {
  EXPECT_THAT(contents("torch/zip_protocol2.ckpt", "ema"), ElementsAre(vector_of("shadow.0", dtype::f32, {1, 1})));
  EXPECT_NE(open("torch/zip_protocol2.ckpt", ".").find("state_dict.steps"), nullptr);
  EXPECT_THAT(contents("dcp", "optimizer.state"), Contains(vector_of("w.exp_avg_sq", dtype::f32, {1, 1, 1})));
  EXPECT_THAT(refusal(R"({"op": "stats", "inputs": "torch/zip_protocol2.ckpt", "root": "emma"})"),
              HasSubstr("state_dict, ema"));
}

TEST_F(fixtures, a_pickled_module_gives_its_state_dict) {
  EXPECT_THAT(contents("torch/zip_module.pt"), UnorderedElementsAreArray(load("torch/module.safetensors")));
}

TEST_F(fixtures, a_call_in_a_pickle_is_reported_and_never_made) {
  pickle::writer out;
  out.global("posix", "system").text("touch " + path("ran")).op(opcode::tuple1).op(opcode::reduce);
  write_archive(view(out, 1, {2}, {2}).op(opcode::tuple2).finish());
  EXPECT_THAT(contents("crafted"), ElementsAre(vector_of("1", dtype::f32, {2, 4})));
  EXPECT_THAT(open("crafted").foreign_globals, ElementsAre("posix.system"));
  EXPECT_THAT(messages_of(open("crafted")), ElementsAre(HasSubstr("could run code")));
  EXPECT_FALSE(exists("ran"));
}

TEST_F(fixtures, views_and_containers_past_a_limit_are_refused_by_name) {
  auto const with_view = [&](int offset, shape const& dims, shape const& strides) {
    pickle::writer out;
    write_archive(view(out, offset, dims, strides).finish());
    return problem_with("crafted");
  };
  EXPECT_THAT(with_view(1, {4}, {1}), HasSubstr("its storage has 16"));
  EXPECT_THAT(with_view(-1, {1}, {1}), HasSubstr("negative"));
  EXPECT_THAT(with_view(0, {1ULL << 50}, {0}), HasSubstr("expand"));
  auto const wrapped = [&](int times, bool doubling) {
    pickle::writer out;
    view(out, 0, {1}, {1});
    for (int i = 0; i < times; ++i) {
      if (doubling) {
        out.op(opcode::dup).op(opcode::tuple2);
      } else {
        out.op(opcode::tuple1);
      }
    }
    write_archive(out.finish());
    return problem_with("crafted");
  };
  EXPECT_THAT(wrapped(100000, false), HasSubstr("limit of 64 levels"));
  EXPECT_THAT(wrapped(60, true), HasSubstr("limit of 4,000,000 tensors"));
}

TEST_F(fixtures, a_file_cut_anywhere_is_refused) {
  for (char const* name : {"torch/zip_protocol2.ckpt", "torch/legacy_protocol2.ckpt", "gguf/blocks.gguf"}) {
    std::string const whole = read(name);
    for (std::size_t size = 16; size < whole.size() - 32; size += 53) {
      write("cut", whole.substr(0, size));
      EXPECT_THAT(problem_with("cut"), HasSubstr("truncated")) << name << " at " << size;
    }
  }
}

TEST_F(fixtures, a_distributed_checkpoint_with_a_part_missing_is_refused) {
  shell("truncate -s -10 dcp/__1_0.distcp");
  EXPECT_THAT(problem_with("dcp"), AllOf(HasSubstr("__1_0.distcp"), HasSubstr("truncated")));
  shell("rm dcp/__1_0.distcp");
  EXPECT_THAT(problem_with("dcp"), HasSubstr("__1_0.distcp is missing"));
  shell("rm dcp/.metadata");
  EXPECT_THAT(problem_with("dcp"), HasSubstr("incomplete"));
}

TEST_F(fixtures, torch_files_that_are_written_read_back_equal) {
  for (std::string const name : {"out.pt", "out.ckpt"}) {
    run(R"({"op": "cast", "inputs": "torch/legacy_protocol2.ckpt", "output": ")" + name + "\"}");
    EXPECT_THAT(contents(name), UnorderedElementsAreArray(load("model.safetensors")));
  }
  EXPECT_EQ(number(open("out.ckpt").metadata["global_step"]), 470000);
}

TEST_F(fixtures, gguf_is_read_in_either_byte_order_and_in_parts) {
  for (char const* name :
       {"gguf/little.gguf", "gguf/big.gguf", "gguf/split-00001-of-00002.gguf", "gguf/split-00002-of-00002.gguf"}) {
    EXPECT_THAT(contents(name), UnorderedElementsAreArray(load("gguf/plain.safetensors"))) << name;
    EXPECT_EQ(number(open(name).metadata["llama.block_count"]), 2);
  }
  shell("cp gguf/split-00001-of-00002.gguf gguf/split-00002-of-00002.gguf");
  EXPECT_THAT(problem_with("gguf/split-00001-of-00002.gguf"), HasSubstr("is not part 2 of 2"));
}

TEST_F(fixtures, quantized_tensors_compare_with_floats_and_need_a_dtype_to_be_written) {
  run(R"({"op": "diff", "inputs": ["gguf/blocks.gguf", "gguf/blocks.safetensors"], "check": true})");
  EXPECT_THAT(refusal(R"({"op": "cast", "inputs": "gguf/blocks.gguf", "output": "out.safetensors"})"),
              HasSubstr("give --dtype"));
}

}  // namespace
}  // namespace gpudiff
