#include "core/text.hpp"
#include "tests/support/packed_fixtures.hpp"

namespace gpudiff {
namespace {

constexpr std::array spoilings{"echo , >>FILE", ": >FILE", "echo [] >FILE", "ln -sf nowhere FILE",
                               "rm FILE; mkdir FILE"};

class unreadable_settings : public packed_workspace {
 protected:
  unreadable_settings() {
    save("plain/model.safetensors", {matrix("m.weight")});
    write("plain/config.json", "{}");
    save("lora/adapter_model.safetensors",
         {matrix("base_model.model.m.lora_A.weight"), matrix("base_model.model.m.lora_B.weight")});
    write("lora/adapter_config.json", R"({"peft_type": "LORA", "r": 1, "lora_alpha": 4})");
  }

  static test_tensor matrix(std::string name) {
    return {std::move(name), dtype::f32, {1, 1}, reference::encode(dtype::f32, {1})};
  }

  /// Calls `check` with the folder `m`, a copy of `folder` whose `file` is spoiled in each way.
  template <typename Check>
  void for_each_spoiling(std::string const& folder, std::string const& file, Check const& check) const {
    for (char const* spoiling : spoilings) {
      SCOPED_TRACE(folder + ": " + spoiling);
      shell(formatted("rm -rf m; cp -r {} m; {}", folder, replace_all(spoiling, "FILE", "m/" + file)));
      check();
    }
  }

  [[nodiscard]] std::string error_in(std::string const& arguments) const {
    command_result const done = shell("gpudiff " + arguments);
    EXPECT_EQ(done.exit_status, 2) << arguments;
    return done.err;
  }
};

TEST_F(unreadable_settings, are_an_error_wherever_packed_weights_would_be_decoded) {
  for (char const* model : {"gptq_v2/model", "bnb_nf4_in_bf16/model", "mlx_4/model"}) {
    for_each_spoiling(model, "config.json", [&] {
      for (char const* arguments : {"cast m --dtype f32 --force -o out.st", "diff m m", "stats m --decode"})
        EXPECT_THAT(error_in(arguments), HasSubstr("m/config.json"));
      EXPECT_THAT(run(R"({"op": "fingerprint", "inputs": "m"})")["unread"].texts(), ElementsAre("config.json"));
    });
  }
}

TEST_F(unreadable_settings, are_unread_beside_plain_weights_and_an_error_under_same_config) {
  for_each_spoiling("plain", "config.json", [&] {
    value const report = run(R"({"op": "diff", "inputs": ["m", "m"], "check": true})");
    EXPECT_THAT(report["unread"].texts(), ElementsAre("config.json"));
    EXPECT_THAT(report["warnings"].texts(), ElementsAre(HasSubstr("m/config.json")));
    EXPECT_THAT(error_in("diff m m --check --same-config"), HasSubstr("m/config.json"));
  });
}

TEST_F(unreadable_settings, make_a_checkpoint_bad) {
  for (auto const& [folder, file] : {std::pair{"plain", "config.json"}, {"lora", "adapter_config.json"}}) {
    for_each_spoiling(folder, file, [&, file = file] {
      value const report = run(R"({"op": "audit", "inputs": "m", "settle": 0})", 1);
      EXPECT_THAT(report["findings"].items().at(0)["message"].text(), HasSubstr(file));
    });
  }
}

TEST_F(unreadable_settings, stop_all_that_computes_with_an_adapter) {
  for_each_spoiling("lora", "adapter_config.json", [&] {
    for (char const* arguments : {"apply plain m --force -o out.st", "cast m --dialect kohya -o out.st", "diff lora m",
                                  "diff plain plain --adapter m", "merge lora m -o out/"})
      EXPECT_THAT(error_in(arguments), HasSubstr("m/adapter_config.json"));
  });
  shell("rm lora/adapter_config.json");
  EXPECT_THAT(error_in("apply plain lora -o out.st"), HasSubstr("adapter_config.json, which is missing"));
}

TEST_F(unreadable_settings, include_numbers_and_flags_in_quotes) {
  for (char const* entry : {R"("lora_alpha": "32")", R"("lora_alpha": null)", R"("r": "1")", R"("use_rslora": "false")",
                            R"("alpha_pattern": {"m": "2"})"}) {
    write("lora/adapter_config.json", formatted(R"({{"peft_type": "LORA", {}}})", entry));
    EXPECT_THAT(error_in("apply plain lora -o out.st"), HasSubstr(split(entry, '"')[1])) << entry;
  }
  write("mlx_4/model/config.json", R"({"quantization": {"bits": 4, "group_size": "32"}})");
  EXPECT_THAT(error_in("cast mlx_4/model --dtype f32 -o out.st"), HasSubstr("group_size"));
}

TEST_F(unreadable_settings, an_alpha_that_is_not_given_is_pefts_default) {
  write("lora/adapter_config.json", R"({"peft_type": "LORA", "r": 1})");
  run(R"({"op": "apply", "inputs": ["plain", "lora"], "output": "out.st"})");
  EXPECT_THAT(load("out.st").at(0).values(), ElementsAre(1 + 8));
}

TEST_F(unreadable_settings, gptq_without_a_config_is_decoded_rightly_or_not_at_all) {
  for (std::string const fixture : {"gptq_v2", "gptq_4"}) {
    shell(formatted("rm {}/model/*.json", fixture));
    EXPECT_THAT(error_in(formatted("cast {}/model --dtype f32 -o out.st", fixture)), HasSubstr("cannot be decoded"));
  }
  // Symmetric zero points are 8, which the first version stores as 7. All codes are 9.
  for (char const stored : {'\x77', '\x88'}) {
    save("bare", {{"m.qweight", dtype::i32, {1, 8}, std::string(32, '\x99')},
                  {"m.qzeros", dtype::i32, {1, 1}, std::string(4, stored)},
                  {"m.scales", dtype::f16, {1, 8}, reference::encode(dtype::f16, std::vector<double>(8, 0.5))}});
    run(R"({"op": "cast", "inputs": "bare", "dtype": "f32", "output": "out.st"})");
    EXPECT_THAT(load("out.st").at(0).values(), AllOf(testing::SizeIs(64), testing::Each(0.5)));
  }
}

}  // namespace
}  // namespace gpudiff
