#include "formats/open.hpp"
#include "formats/safetensors/header.hpp"
#include "tests/support/source_tree.hpp"
#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

class safetensors : public workspace {
 protected:
  [[nodiscard]] std::string problem_with(std::string const& bytes) const {
    write("bad.safetensors", bytes);
    std::string message = error_of([&] { open_checkpoint(path("bad.safetensors")); });
    EXPECT_THAT(message, HasSubstr("bad.safetensors: "));
    return message;
  }

  [[nodiscard]] std::vector<test_tensor> contents(std::string const& name) const {
    std::vector<test_tensor> tensors;
    for (tensor const& entry : open_checkpoint(path(name)).tensors)
      tensors.push_back({entry.name, entry.type, entry.dims, entry.where.read(0, entry.bytes())});
    return tensors;
  }

  void save_shards(std::string const& folder, std::string const& weight_map) const {
    save(folder + "/one.safetensors", {a_});
    save(folder + "/two.safetensors", {b_});
    write(folder + "/model.safetensors.index.json", R"({"weight_map": )" + weight_map + "}");
  }

  test_tensor a_ = vector_of("a", dtype::f32, {1, 2});
  test_tensor b_ = vector_of("b", dtype::bf16, {3});
};

TEST_F(safetensors, reads_unaligned_scalar_and_empty_tensors_in_natural_order) {
  test_tensor const scalar{"w.10", dtype::f64, {}, reference::encode(dtype::f64, {2.5})};
  test_tensor const empty{"w.9", dtype::f32, {3, 0}, ""};
  test_tensor const odd = vector_of("é\t\"", dtype::u8, {1, 2, 3});
  save("no_extension", {odd, scalar, empty});
  EXPECT_THAT(contents("no_extension"), ElementsAre(empty, scalar, odd));
}

TEST_F(safetensors, the_librarys_own_header_takes_the_quick_way) {
  std::string const file = read_file(source_tree() + "/examples/base.safetensors");
  std::optional<checked_index> const found =
      index_of_plain_header(file.substr(8, little_at<std::uint64_t>(file, 0)), in_memory(file));
  EXPECT_EQ(found.value_or(checked_index{}).index.tensors.size(), 16);
}

TEST_F(safetensors, a_header_may_list_tensors_in_another_order_than_their_bytes) {
  write("m", framed(R"({"w.10":{"dtype":"U8","shape":[1],"data_offsets":[2,3]},)"
                    R"("w.9":{"dtype":"U8","shape":[2],"data_offsets":[0,2]}})",
                    "\x01\x02\x03"));
  EXPECT_THAT(contents("m"), ElementsAre(vector_of("w.9", dtype::u8, {1, 2}), vector_of("w.10", dtype::u8, {3})));
}

// The JSON parser is the reference. A space after the first brace leaves a header to it.
TEST_F(safetensors, the_quick_way_accepts_just_what_json_does) {
  std::string const members =
      R"("__metadata__":{"k":"v\"}","l":""},"b":{"dtype":"U8","shape":[10,1],"data_offsets":[0,10]},)"
      R"("a":{"dtype":"I8","shape":[],"data_offsets":[10,11]}} )";
  auto const outcome = [&](std::string const& header) {
    write("m", framed(header, "0123456789A"));
    try {
      return std::optional{std::pair{contents("m"), to_json(open_checkpoint(path("m")).metadata)}};
    } catch (error const&) {
      return std::optional<std::pair<std::vector<test_tensor>, std::string>>{};
    }
  };
  ASSERT_TRUE(outcome("{" + members));
  for (std::size_t place = 0; place < members.size(); ++place) {
    for (std::string const text : {"", "0", "-", "k", "\"", "\\", ",", "}", "\n", "\xFF", "18446744073709551616"}) {
      for (std::size_t const removed : {0, 1}) {
        std::string const changed = std::string{members}.replace(place, removed, text);
        ASSERT_TRUE(outcome("{" + changed) == outcome("{ " + changed)) << changed;
      }
    }
  }
}

TEST_F(safetensors, a_header_length_may_look_like_another_format) {
  for (std::size_t const length : {0x0280, 0x4B50, 0x7B, 0x3C}) {
    std::string header = R"({"a":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}})";
    header.resize(length, ' ');
    write("m", framed(header, a_.bytes));
    EXPECT_THAT(contents("m"), ElementsAre(a_)) << length;
  }
}

TEST_F(safetensors, trailing_bytes_give_a_warning) {
  write("m", safetensors_bytes({a_}) + "xyz");
  EXPECT_THAT(messages_of(open_checkpoint(path("m"))), ElementsAre(HasSubstr("3 trailing bytes")));
}

TEST_F(safetensors, says_what_a_failed_download_is) {
  std::string const whole = safetensors_bytes({a_, b_});
  EXPECT_THAT(problem_with(""), HasSubstr("empty"));
  EXPECT_THAT(problem_with("version https://git-lfs.github.com/spec/v1\n"), HasSubstr("Git LFS pointer"));
  EXPECT_THAT(problem_with("\n<!DOCTYPE html><html>"), HasSubstr("HTML"));
  EXPECT_THAT(problem_with(R"({"error": "gated"})"), AllOf(HasSubstr("JSON error"), HasSubstr("gated")));
  EXPECT_THAT(problem_with(std::string(600, '\0')), HasSubstr("zero bytes"));
  EXPECT_THAT(problem_with(whole.substr(0, whole.size() - 3)),
              AllOf(HasSubstr("cut short by 3 bytes"), HasSubstr("'a', 'b'")));
  for (std::size_t size = 1; size < whole.size(); ++size)
    EXPECT_THAT(problem_with(whole.substr(0, size)), HasSubstr("truncated")) << size;
}

TEST_F(safetensors, names_each_fault_of_a_header) {
  auto const with = [&](std::string const& entry) {
    return problem_with(framed(R"({"a":{"dtype":"U8","shape":[4],"data_offsets":[0,4]},)" + entry + "}", "12345678"));
  };
  EXPECT_THAT(with(R"("b":{"dtype":"U8","shape":[4],"data_offsets":[3,7]})"), HasSubstr("'a' and 'b' overlap"));
  EXPECT_THAT(with(R"("b":{"dtype":"U8","shape":[2],"data_offsets":[6,8]})"), HasSubstr("gap of 2 bytes"));
  EXPECT_THAT(with(R"("b":{"dtype":"U8","shape":[5],"data_offsets":[4,8]})"),
              HasSubstr("tensor 'b': shape [5] of U8 needs 5 bytes"));
  EXPECT_THAT(with(R"("b":{"dtype":"Q8_0","shape":[4],"data_offsets":[4,8]})"), HasSubstr("unknown dtype 'Q8_0'"));
  EXPECT_THAT(with(R"("b":{"dtype":"U8","shape":[-4],"data_offsets":[4,8]})"), HasSubstr("negative"));
  EXPECT_THAT(with(R"("b":{"dtype":"U8","shape":[4294967296,4294967296],"data_offsets":[4,4]})"),
              HasSubstr("overflows"));
  EXPECT_THAT(with(R"("b":{"dtype":"F4","shape":[3],"data_offsets":[4,5]})"), HasSubstr("whole number"));
  EXPECT_THAT(with(R"("a":{"dtype":"U8","shape":[4],"data_offsets":[4,8]})"), HasSubstr("duplicate tensor name 'a'"));
  EXPECT_THAT(with(R"("b":{"dtype":"U8","shape":[4]})"), HasSubstr("'data_offsets' is missing"));
  EXPECT_THAT(problem_with(framed("[1]")), HasSubstr("not a JSON object"));
}

TEST_F(safetensors, an_index_or_its_folder_gives_the_shards) {
  save_shards("m", R"({"b": "two.safetensors", "a": "one.safetensors"})");
  EXPECT_THAT(contents("m"), ElementsAre(a_, b_));
  EXPECT_THAT(messages_of(open_checkpoint(path("m"))), IsEmpty());
  EXPECT_THAT(contents("m/model.safetensors.index.json"), ElementsAre(a_, b_));
}

TEST_F(safetensors, the_index_decides_which_shard_holds_a_tensor) {
  save_shards("m", R"({"b": "two.safetensors", "a": "one.safetensors"})");
  save("m/two.safetensors", {vector_of("a", dtype::f32, {9, 9}), b_});
  EXPECT_THAT(contents("m"), ElementsAre(a_, b_));
}

TEST_F(safetensors, names_each_fault_of_an_index) {
  auto const with = [&](std::string const& weight_map) {
    save_shards("m", weight_map);
    return error_of([&] { open_checkpoint(path("m")); });
  };
  EXPECT_THAT(with(R"({"a": "three.safetensors"})"), HasSubstr("three.safetensors is missing"));
  EXPECT_THAT(with(R"({"a": "two.safetensors"})"), HasSubstr("'a' is not in the shard two.safetensors"));
  EXPECT_THAT(with(R"({"a": "../m/one.safetensors"})"), HasSubstr("outside its folder"));
  EXPECT_THAT(with(R"({"a": "model.safetensors.index.json"})"), HasSubstr("not a shard"));
  EXPECT_THAT(with("null"), HasSubstr("no 'weight_map'"));
}

TEST_F(safetensors, shards_are_found_beside_a_link_not_its_target) {
  save_shards("blobs", R"({"a": "shard"})");
  shell(
      "mkdir snapshot; ln -s ../blobs/model.safetensors.index.json snapshot/; ln -s ../blobs/one.safetensors "
      "snapshot/shard");
  EXPECT_THAT(contents("snapshot"), ElementsAre(a_));
}

TEST_F(safetensors, a_folder_gives_its_only_weights_or_lists_the_candidates) {
  write("m/optimizer.pt", "not weights");
  EXPECT_THAT(error_of([&] { open_checkpoint(path("m")); }), HasSubstr("no weight files"));
  save("m/lora.safetensors", {a_});
  EXPECT_THAT(contents("m"), ElementsAre(a_));
  save("m/other.safetensors", {b_});
  EXPECT_THAT(error_of([&] { open_checkpoint(path("m")); }), HasSubstr("lora.safetensors, other.safetensors"));
  save("m/adapter_model.safetensors", {b_});
  EXPECT_THAT(contents("m"), ElementsAre(b_));
}

TEST_F(safetensors, one_shard_without_its_index_is_not_taken_for_the_model) {
  save("m/model-00001-of-00002.safetensors", {a_});
  EXPECT_THAT(error_of([&] { open_checkpoint(path("m")); }), HasSubstr("index or the first part is missing"));
}

TEST_F(safetensors, a_diffusers_pipeline_prefixes_its_parts) {
  write("m/model_index.json", "{}");
  write("m/scheduler/config.json", "{}");
  save("m/unet/diffusion_pytorch_model.safetensors", {a_});
  save("m/unet/diffusion_pytorch_model.fp16.safetensors", {b_});
  save("m/vae/diffusion_pytorch_model.fp16.safetensors", {b_});
  a_.name = "unet.a";
  b_.name = "vae.b";
  EXPECT_THAT(contents("m"), ElementsAre(a_, b_));
}

}  // namespace
}  // namespace gpudiff
