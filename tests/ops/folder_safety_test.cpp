#include "core/json.hpp"
#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

class folder_safety : public workspace {
 protected:
  folder_safety() {
    for (unsigned const seed : {1, 2}) {
      std::string const folder = seed == 1 ? "model" : "other";
      save(folder + "/model.safetensors", {sample_tensor("w", dtype::f32, {8, 8}, seed)});
      write(folder + "/config.json", R"({"torch_dtype": "float32"})");
      write(folder + "/tokenizer.json", "{}");
    }
  }

  /// Weights too large for a digest in the record. They take no room until they are written.
  void save_large(std::string const& folder) const {
    write(folder + "/model.safetensors",
          framed(R"({"w": {"dtype": "U8", "shape": [70000000], "data_offsets": [0, 70000000]}})"));
    shell(formatted("truncate -s +70000000 {}/model.safetensors", folder));
  }

  void expect_kept_after(std::string const& change) const {
    SCOPED_TRACE(change);
    ASSERT_EQ(
        shell("rm -rf out kept; gpudiff cast other -o kept/ && gpudiff cast model -o out/ && " + change).exit_status,
        0);
    std::string const before = shell("ls -AliR --full-time out").out;
    command_result const again = shell("gpudiff cast model -o out/ --force --override overflow");
    EXPECT_EQ(again.exit_status, 2);
    EXPECT_THAT(again.err, HasSubstr("not as gpudiff wrote it"));
    EXPECT_THAT(shell("gpudiff cast model -o out/ --dry-run").err, HasSubstr("would be refused"));
    EXPECT_EQ(shell("ls -AliR --full-time out").out, before);
  }

  [[nodiscard]] std::string mode_of(std::string const& name) const { return shell("stat --printf %a " + name).out; }
};

TEST_F(folder_safety, no_option_deletes_what_gpudiff_did_not_write_or_what_has_changed) {
  for (char const* change : {"echo mine >out/notes.txt", "mkdir out/.git; echo ref >out/.git/HEAD",
                             "echo >>out/config.json", "rm out/.gpudiff*", "mv kept/model.safetensors out/",
                             "touch -r out/model.safetensors kept/model*; cp -p kept/model* out/",
                             "mv out/tokenizer.json .; ln -s ../tokenizer.json out/"})
    expect_kept_after(change);
}

TEST_F(folder_safety, large_weights_that_were_moved_in_are_known_by_their_change_time) {
  save_large("model");
  save_large("other");
  expect_kept_after("sleep 0.02; mv kept/model.safetensors out/");
  EXPECT_EQ(shell("rm -r out; gpudiff cast model -o out/ && gpudiff cast model -o out/").exit_status, 0);
}

TEST_F(folder_safety, large_weights_are_known_by_their_digest_where_times_tell_nothing) {
  save_large("model");
  std::string const cast = "GPUDIFF_CHANGE_TIMES=distrust gpudiff cast model -o out/";
  EXPECT_EQ(shell(formatted("{0} && touch out/model.safetensors && {0}", cast)).exit_status, 0);
  EXPECT_EQ(shell("printf x | dd of=out/model.safetensors bs=1 seek=9999 conv=notrunc; " + cast).exit_status, 2);
}

TEST_F(folder_safety, a_folder_as_it_was_written_is_replaced_also_after_a_copy) {
  EXPECT_EQ(shell("mkdir out; gpudiff cast model -o out/ && chmod -R g+w out && cp -r out copy").exit_status, 0);
  for (std::string const folder : {"out/", "copy/"}) {
    EXPECT_EQ(shell("gpudiff cast other -o " + folder).exit_status, 0);
    EXPECT_EQ(load(folder + "model.safetensors"), load("other/model.safetensors"));
  }
  EXPECT_EQ(shell("ls -A").out, "copy\nmodel\nother\nout\n");
}

TEST_F(folder_safety, side_files_stay_as_private_as_they_were) {
  write("model/keys.json", "{}");
  write("model/additional_chat_templates/own.jinja", "text");
  shell("cd model; chmod 644 tokenizer.json; chmod 400 keys.json; chmod 640 config.json; chmod 700 additional*");
  ASSERT_EQ(shell("umask 022; gpudiff cast model --dtype f16 -o out/").exit_status, 0);
  EXPECT_EQ(mode_of("out/keys.json"), "600");
  EXPECT_EQ(mode_of("out/config.json"), "640") << "though it was edited";
  EXPECT_EQ(mode_of("out/additional_chat_templates/own.jinja"), "600");
  EXPECT_EQ(mode_of("out/tokenizer.json"), "644");
}

TEST_F(folder_safety, an_exact_delta_is_as_private_as_the_files_in_it) {
  write("other/keys.json", "{}");
  shell("chmod 644 model/* other/*; chmod 600 other/keys.json");
  ASSERT_EQ(
      shell(
          "umask 022; gpudiff delta model other --exact -o d.safetensors && gpudiff apply model d.safetensors -o out/")
          .exit_status,
      0);
  EXPECT_EQ(mode_of("d.safetensors"), "600");
  EXPECT_EQ(mode_of("out/keys.json"), "600");
  EXPECT_EQ(mode_of("out/config.json"), "644");
}

TEST_F(folder_safety, a_tokenizer_of_any_size_is_copied_and_nothing_is_left_out_in_silence) {
  shell("cd model; truncate -s 100000001 tokenizer.json corpus.jsonl; ln -s nowhere README.md; touch .gitattributes");
  value const report = run(R"({"op": "cast", "inputs": "model", "output": "out/"})");
  EXPECT_EQ(shell("cmp model/tokenizer.json out/tokenizer.json").exit_status, 0);
  EXPECT_THAT(report["not_copied"].texts(),
              testing::UnorderedElementsAre(".gitattributes", "README.md", "corpus.jsonl"));
  EXPECT_THAT(report["warnings"].texts(), ElementsAre(HasSubstr("README.md"), HasSubstr("corpus.jsonl")));
}

TEST_F(folder_safety, a_file_that_the_loader_needs_and_cannot_be_copied_stops_the_write) {
  for (char const* damage : {"ln -sf nowhere tokenizer.json", "ln -sf nowhere config.json", "echo [ >modules.json"}) {
    shell(formatted("rm -rf m out; cp -r model m; cd m; {}", damage));
    EXPECT_THAT(shell("gpudiff cast m -o out/").err, HasSubstr("--override missing-files")) << damage;
    EXPECT_FALSE(exists("out"));
    EXPECT_EQ(shell("gpudiff cast m -o out/ --override missing-files").exit_status, 0);
  }
}

TEST_F(folder_safety, an_exact_delta_does_not_take_another_tokenizer_from_its_base) {
  shell("gpudiff delta model other --exact -o d.safetensors; echo [] >model/tokenizer.json");
  EXPECT_THAT(shell("gpudiff apply model d.safetensors -o out/").err, HasSubstr("tokenizer.json has changed"));
  EXPECT_FALSE(exists("out"));
}

}  // namespace
}  // namespace gpudiff
