#include "core/json.hpp"
#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

using testing::Contains;
using testing::UnorderedElementsAre;

std::string const unet = "model.diffusion_model.";
std::string const vae = "first_stage_model.";
std::string const clip = "cond_stage_model.transformer.text_model.";

/// Stable Diffusion v1 in miniature: --tables replaces the three tables with ones of a few keys.
class diffusion_ops : public workspace {
 protected:
  diffusion_ops() {
    write("tables/UNET-v1-SD.txt", "\xEF\xBB\xBFout.0.weight [100]\r\n");
    write("tables/VAE-v1-SD.txt", "encoder.w [2]\nquant_conv.w [1]");
    write("tables/CLIP-v1-SD.txt", "encoder.mlp.w,[1]\nembeddings.position_ids,[3]\n");
    save("sd", model(clip, {0, 0.99999, 2}), R"({"title": "x"})");
  }

  static std::vector<test_tensor> model(std::string const& clip_prefix, std::vector<double> const& ids,
                                        double shift = 0) {
    return {vector_of(unet + "out.0.weight", dtype::f32, std::vector<double>(100, 1 + shift)),
            vector_of(vae + "encoder.w", dtype::f32, {100, 100 + shift}),
            vector_of(vae + "quant_conv.w", dtype::f32, {100}),
            vector_of(clip_prefix + "encoder.mlp.w", dtype::f32, {3}),
            vector_of(clip_prefix + "embeddings.position_ids", dtype::f32, ids),
            vector_of("model_ema.diffusion_modelout0weight", dtype::f32, std::vector<double>(100, 2)),
            vector_of("junk", dtype::f32, {1})};
  }

  static std::string job(std::string const& op, std::string const& inputs, std::string const& more = {}) {
    return formatted(R"({{"op": "{}", "inputs": [{}], "tables": "tables", {}}})", op, inputs, more);
  }
  static std::string writing(std::string const& op, std::string const& inputs, std::string const& more = {}) {
    return job(op, inputs, R"("output": "out.safetensors", )" + more);
  }
  [[nodiscard]] value print_of(std::string const& name) const {
    return run(job("fingerprint", to_json(name)))["models"].items().at(0);
  }
};

TEST_F(diffusion_ops, inspect_names_the_model_and_its_waste) {
  value const found = run(job("inspect", R"("sd")"))["models"].items().at(0);
  EXPECT_EQ(to_json(array{found["architecture"], found["unknown_keys"], found["waste"], found["broken_position_ids"],
                          found["components"]["EMA-UNET-v1"]}),
            R"(["SD-v1",["junk"],{"junk":4,"ema":400,"precision":208},[],"UNET-v1-EMA"])");
  save("keys", {sample_tensor("w.9", dtype::f32, {2, 3}, 1), sample_tensor("w.10", dtype::f32, {}, 1)});
  EXPECT_EQ(shell("gpudiff inspect keys --keys").out, "w.10,[]\nw.9,[2, 3]\n");
}

TEST_F(diffusion_ops, a_users_table_is_an_architecture) {
  write("tables/MyNet.txt", "a [-1,2]\n");
  save("mine", {sample_tensor("a", dtype::f32, {7, 2}, 1)});
  EXPECT_EQ(run(job("inspect", R"("mine")"))["models"].items().at(0)["architecture"].text(), "MyNet");
  write("tables/MyNet.txt", "a [1]\nb 2\n");
  EXPECT_THAT(refusal(job("inspect", R"("mine")")), HasSubstr("MyNet.txt: line 2"));
}

TEST_F(diffusion_ops, prune_renames_narrows_rounds_ids_and_keeps_the_code) {
  save("nai", model("cond_stage_model.transformer.", {0, 0.99999, 2}), R"({"title": "x"})");
  value const report = run(writing("prune", R"("nai")"));
  EXPECT_THAT(report["removed"].texts(), ElementsAre("junk", "model_ema.diffusion_modelout0weight"));
  EXPECT_EQ(report["renamed"].items().size(), 2);
  EXPECT_THAT(load("out.safetensors"),
              AllOf(Contains(vector_of(clip + "embeddings.position_ids", dtype::i64, {0, 1, 2})),
                    Contains(vector_of(clip + "encoder.mlp.w", dtype::f16, {3}))));
  EXPECT_EQ(metadata_of("out.safetensors")["title"].text(), "x");
  EXPECT_EQ(print_of("out.safetensors")["sd"].text(), print_of("nai")["sd"].text());
  EXPECT_THAT(run(writing("prune", R"("nai")", R"("keep_ema": true, "dtype": "keep")"))["removed"].texts(),
              ElementsAre("junk"));
  EXPECT_THAT(load("out.safetensors"), Contains(vector_of(clip + "encoder.mlp.w", dtype::f32, {3})));
}

TEST_F(diffusion_ops, prune_fixes_broken_ids_only_when_asked) {
  save("merged", model(clip, {0, 1, 1.2}));
  EXPECT_THAT(run(writing("prune", R"("merged")"))["warnings"].texts(), ElementsAre(HasSubstr("broken at [2]")));
  EXPECT_THAT(load("out.safetensors")[0].values(), ElementsAre(0, 1, 1));
  run(writing("prune", R"("merged")", R"("fix_clip": true)"));
  EXPECT_THAT(load("out.safetensors")[0].values(), ElementsAre(0, 1, 2));
}

TEST_F(diffusion_ops, prune_refuses_to_destroy_or_overflow) {
  save("other", {vector_of("w", dtype::f32, {1})});
  EXPECT_THAT(refusal(writing("prune", R"("other")")), AllOf(HasSubstr("unknown"), HasSubstr("--force")));
  save("large", model(clip, {0, 1, 2}, 70000));
  EXPECT_THAT(refusal(writing("prune", R"("large")")), HasSubstr("overflow"));
  EXPECT_FALSE(exists("out.safetensors"));
  EXPECT_EQ(number(run(writing("prune", R"("other")", R"("force": true)"))["written"]), 1);
}

TEST_F(diffusion_ops, extract_gives_a_bare_component_and_ema_as_a_unet) {
  run(writing("extract", R"("sd")", R"("component": "ema")"));
  EXPECT_THAT(load("out.safetensors"), ElementsAre(vector_of("out.0.weight", dtype::f32, std::vector<double>(100, 2))));
  run(writing("extract", R"("sd")", R"("component": "VAE-v1")"));
  EXPECT_EQ(print_of("out.safetensors")["digest"].text(), print_of("sd")["parts"]["vae"]["digest"].text());
  EXPECT_THAT(refusal(writing("extract", R"("sd")", R"("component": "CLIP-v2")")),
              HasSubstr("it has UNET-v1, VAE-v1, CLIP-v1"));
}

TEST_F(diffusion_ops, replace_takes_a_whole_model_and_restores_a_removed_part) {
  save("donor", model(clip, {0, 1, 2}, 5));
  EXPECT_THAT(run(writing("replace", R"("sd", "donor")", R"("component": "vae")"))["replaced"].texts(),
              ElementsAre(vae + "encoder.w", vae + "quant_conv.w"));
  EXPECT_THAT(load("out.safetensors"),
              AllOf(testing::SizeIs(7), Contains(vector_of(vae + "encoder.w", dtype::f32, {100, 105})),
                    Contains(model(clip, {})[0])));
  run(job("extract", R"("sd")", R"("component": "vae", "output": "vae.pt")"));
  EXPECT_EQ(run(job("remove", R"("sd")", R"("component": "vae", "output": "rest.ckpt")"))["removed"].items().size(), 2);
  run(writing("replace", R"("rest.ckpt", "vae.pt")", R"("component": "vae")"));
  EXPECT_EQ(print_of("out.safetensors")["digest"].text(), print_of("sd")["digest"].text());
  EXPECT_THAT(refusal(writing("replace", R"("vae.pt", "sd")", R"("component": "unet")")),
              HasSubstr("VAE-v1 cannot contain the UNET-v1"));
}

TEST_F(diffusion_ops, fingerprint_sums_the_chosen_keys_and_finds_what_is_shared) {
  value const print = print_of("sd");
  EXPECT_EQ(to_json(array{print["parts"]["vae"]["sum"], print["parts"]["vae"]["code"]}), "[1.0,9999]");
  save("other", model("cond_stage_model.transformer.", {0, 0.99999, 2}, reference::nan));
  value const report = run(job("fingerprint", R"("sd", "other", "./sd")"));
  EXPECT_THAT(report["models"].items()[1]["sd"].text(), testing::MatchesRegex("----/----/[0-9]{4}"));
  std::vector<std::string> shared;
  for (value const& group : report["shared"].items()) shared.push_back(group["part"].text() + to_json(group["paths"]));
  EXPECT_THAT(shared, ElementsAre(R"(model["sd","./sd"])", R"(clip["sd","other","./sd"])"));
}

TEST_F(diffusion_ops, hashes_are_those_of_sha256sum) {
  save("m", {{"w", dtype::u8, {3 << 20}, std::string(1 << 20, 'a') + std::string(2 << 20, 'b')}});
  value const hashes = run(R"({"op": "fingerprint", "inputs": "m", "hashes": true})")["models"].items().at(0)["hashes"];
  auto const sha256 = [&](std::string const& input, std::size_t digits) {
    return shell(input + " | sha256sum").out.substr(0, digits);
  };
  EXPECT_EQ(to_json(hashes), to_json(object{{"sha256", sha256("cat m", 64)},
                                            {"autov1", sha256("tail -c +1048577 m | head -c 65536", 8)},
                                            {"autov2", sha256("cat m", 10)},
                                            {"autov3", sha256("tail -c 3145728 m", 12)}}));
}

TEST_F(diffusion_ops, transplant_renames_whole_parts_and_inflates_only_where_the_target_is_5d) {
  auto const filled = [](std::string const& name, dtype type, shape const& dims, double x) {
    return test_tensor{unet + name, type, dims, reference::encode(type, std::vector<double>(element_count(dims), x))};
  };
  save("target",
       {filled("middle_block.3.w", dtype::f16, {2, 2, 1, 3, 3}, 0),
        filled("middle_block.20.w", dtype::f32, {2, 2, 3, 3}, 0), filled("deep", dtype::f32, {1, 1, 3, 1, 1}, 0),
        filled("temporal", dtype::f32, {1}, 0), vector_of("model_ema.decay", dtype::f32, {0})});
  save("source", {filled("middle_block.2.w", dtype::f32, {2, 2, 3, 3}, 1),
                  filled("middle_block.20.w", dtype::f32, {2, 2, 3, 3}, 2), filled("deep", dtype::f32, {1, 1, 1, 1}, 3),
                  vector_of("model_ema.decay", dtype::f32, {4})});
  value const report = run(writing("transplant", R"("target", "source")", R"("adapt_keyname": true)"));
  EXPECT_THAT(load("out.safetensors"), UnorderedElementsAre(filled("middle_block.3.w", dtype::f16, {2, 2, 1, 3, 3}, 1),
                                                            filled("middle_block.20.w", dtype::f32, {2, 2, 3, 3}, 2),
                                                            filled("deep", dtype::f32, {1, 1, 3, 1, 1}, 0),
                                                            filled("temporal", dtype::f32, {1}, 0),
                                                            vector_of("model_ema.decay", dtype::f32, {0})));
  EXPECT_THAT(report["inflated"].texts(), ElementsAre(unet + "middle_block.3.w"));
  EXPECT_THAT(report["skipped"].texts(), ElementsAre(unet + "deep"));
  EXPECT_THAT(report["empty_unet"].texts(), ElementsAre(unet + "deep", unet + "temporal"));
  EXPECT_THAT(report["dropped"].texts(), ElementsAre("model_ema.decay"));
  EXPECT_THAT(refusal(writing("transplant", R"("target", "source")", R"("rename": "2=20")")), HasSubstr("collision"));
  EXPECT_EQ(number(run(writing("transplant", R"("target", "source")", R"("include": "*.20.*")"))["written"]), 5);
}

}  // namespace
}  // namespace gpudiff
