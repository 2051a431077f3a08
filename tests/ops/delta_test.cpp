#include "core/json.hpp"
#include "formats/exact_delta/read.hpp"
#include "formats/open.hpp"
#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

using testing::UnorderedElementsAre;
using testing::UnorderedElementsAreArray;

class deltas : public workspace {
 protected:
  value make(std::string const& options = {}) {
    return run(R"({"op": "delta", "inputs": ["base", "tuned"], "output": "d.safetensors", )" + options + "}");
  }
  static std::string apply(std::string const& options = {}) {
    return R"({"op": "apply", "inputs": ["base", "d.safetensors"], "output": "out.safetensors", )" + options + "}";
  }
};

TEST_F(deltas, a_plain_delta_applies_in_the_tuned_dtypes) {
  test_tensor const ids = vector_of("ids", dtype::i64, {1});
  save("base", {vector_of("w", dtype::f32, {1, 2}), ids, vector_of("old", dtype::f32, {1})});
  save("tuned", {vector_of("w", dtype::bf16, {2, 4}), ids, vector_of("new", dtype::f16, {7})}, R"({"by": "tuning"})");
  make();
  run(apply());
  EXPECT_THAT(load("out.safetensors"), UnorderedElementsAreArray(load("tuned")));
  EXPECT_EQ(to_json(metadata_of("out.safetensors")), R"({"by":"tuning"})");
  run(apply(R"("scale": -0.5, "include": "w")"));
  EXPECT_THAT(load("out.safetensors"), ElementsAre(vector_of("w", dtype::bf16, {0.5, 1})));
}

TEST_F(deltas, a_wrong_base_and_an_incomplete_delta_need_force) {
  save("base", {vector_of("w", dtype::f32, {1}), vector_of("ids", dtype::i64, {1})});
  save("tuned", {vector_of("w", dtype::f32, {2}), vector_of("ids", dtype::i64, {2})});
  for (char const* options : {"", R"("exact": true, "include": "w")"}) {
    make(options);
    EXPECT_THAT(refusal(apply()), HasSubstr("incomplete"));
  }
  save("tuned", {vector_of("w", dtype::f32, {2}), vector_of("ids", dtype::i64, {1})});
  for (char const* options : {R"("exact": true)", ""}) {
    save("base", {vector_of("w", dtype::f32, {1}), vector_of("ids", dtype::i64, {1})});
    make(options);
    save("base", {vector_of("w", dtype::f32, {5}), vector_of("ids", dtype::i64, {1})});
    EXPECT_THAT(refusal(apply()), HasSubstr("wrong base"));
    EXPECT_FALSE(exists("out.safetensors"));
  }
  run(apply(R"("force": true)"));
  EXPECT_THAT(load("out.safetensors")[1].values(), ElementsAre(6));
}

TEST_F(deltas, the_original_scripts_delta_applies_with_a_warning) {
  save("base", {vector_of("w", dtype::f16, {1}), vector_of("kept", dtype::f16, {3})});
  save("d.safetensors", {vector_of("w", dtype::f32, {0.5})});
  EXPECT_THAT(run(apply())["warnings"].texts(), ElementsAre(HasSubstr("does not record its base")));
  EXPECT_THAT(load("out.safetensors"),
              UnorderedElementsAre(vector_of("w", dtype::f16, {1.5}), vector_of("kept", dtype::f16, {3})));
}

TEST_F(deltas, any_range_of_an_exact_delta_can_be_read) {
  test_tensor const tuned = sample_tensor("w", dtype::bf16, {150001}, 2);
  save("base", {sample_tensor("w", dtype::bf16, {140000}, 1)});
  save("tuned", {tuned});
  make(R"("exact": true)");
  checkpoint const restored = exact::open_tuned(open_checkpoint(path("d.safetensors")), open_checkpoint(path("base")));
  std::mt19937 random{4};
  for (int trial = 0; trial < 20; ++trial) {
    std::size_t const offset = random() % tuned.bytes.size();
    std::string found(random() % (tuned.bytes.size() - offset + 1), '\0');
    auto const input = restored.tensors[0].where.open(offset, found.size());
    for (byte_span rest = writable_bytes_in(found); !rest.empty();) {
      std::size_t const step = std::min<std::size_t>(rest.size(), 1 + random() % (trial % 2 == 0 ? 999 : 299999));
      input->read(rest.first(step));
      rest = rest.subspan(step);
    }
    EXPECT_TRUE(found == tuned.bytes.substr(offset, found.size())) << offset << " + " << found.size();
  }
}

TEST_F(deltas, an_exact_delta_restores_random_pairs_bit_for_bit) {
  std::mt19937 random{9};
  auto const noise = [&](std::string name, dtype type, shape const& dims) {
    test_tensor entry{std::move(name), type, dims, std::string(byte_size(type, dims), '\0')};
    for (char& byte : entry.bytes) byte = static_cast<char>(random());
    return entry;
  };
  for (int round = 0; round < 6; ++round) {
    std::vector<test_tensor> base{noise("removed", dtype::u8, {3})};
    std::vector<test_tensor> tuned{noise("added", dtype::f32, {})};
    for (unsigned i = 0; i <= static_cast<unsigned>(dtype::u64); ++i) {
      auto const type = static_cast<dtype>(i);
      base.push_back(noise(formatted("t{}", i), type, {random() % (i % 7 == 0 ? 30000 : 50), 4}));
      std::array const variants{base.back(), noise(base.back().name, type, base.back().dims),
                                noise(base.back().name, type, {random() % 20000, 4}),
                                noise(base.back().name, dtype::f16, {2})};
      tuned.push_back(variants.at(random() % 4));
    }
    save("base", base);
    save("tuned", tuned, R"({"note": "é"})");
    make(R"("exact": true, "threads": 3)");
    std::string const delta = read("d.safetensors");
    make(R"("exact": true, "threads": 1)");
    EXPECT_TRUE(read("d.safetensors") == delta);
    run(apply());
    EXPECT_TRUE(testing::Value(load("out.safetensors"), UnorderedElementsAreArray(tuned))) << round;
    EXPECT_EQ(metadata_of("out.safetensors")["note"].text(), "é");
  }
}

TEST_F(deltas, an_exact_delta_is_small_is_no_model_and_is_refused_if_damaged) {
  test_tensor const still = sample_tensor("still", dtype::f32, {100000}, 1);
  save("base", {still, sample_tensor("w", dtype::f32, {100}, 2)});
  save("tuned", {still, sample_tensor("w", dtype::f32, {100}, 3)});
  EXPECT_LT(number(make(R"("exact": true)")["bytes"]), 1200);
  EXPECT_THAT(refusal(R"({"op": "stats", "inputs": "d.safetensors"})"), HasSubstr("exact delta"));
  EXPECT_THAT(run(R"({"op": "inspect", "inputs": "d.safetensors"})")["warnings"].texts(),
              ElementsAre(HasSubstr("exact delta")));
  std::string const sound = read("d.safetensors");
  for (std::size_t const from_end : {3, 40, 300, 400}) {
    std::string damaged = sound;
    damaged[damaged.size() - from_end] ^= 4;
    write("d.safetensors", damaged);
    EXPECT_THAT(refusal(apply(R"("force": true)")), HasSubstr("damaged")) << from_end;
  }
  EXPECT_FALSE(exists("out.safetensors"));
}

TEST_F(deltas, an_aligned_delta_gives_the_tuned_names) {
  save("base", {vector_of("wte.weight", dtype::f32, {1}), vector_of("norm.gamma", dtype::f32, {1})});
  save("tuned", {vector_of("transformer.wte.weight", dtype::f32, {2}),
                 vector_of("transformer.norm.weight", dtype::f32, {3}), vector_of("lm_head.weight", dtype::f32, {4})});
  for (char const* options : {R"("align": "auto")", R"("align": "auto", "exact": true)"}) {
    EXPECT_EQ(make(options)["diffed"].items().size(), 3);
    run(apply());
    EXPECT_THAT(load("out.safetensors"), UnorderedElementsAreArray(load("tuned")));
  }
}

}  // namespace
}  // namespace gpudiff
