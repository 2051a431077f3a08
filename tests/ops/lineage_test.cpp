#include <filesystem>

#include "core/json.hpp"
#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

/// Models of four random matrices. Each of `steps` adds a little noise of its own, as a training would.
class lineage_of_models : public workspace {
 protected:
  static std::vector<test_tensor> weights(unsigned family, std::vector<unsigned> const& steps = {}) {
    std::vector<test_tensor> tensors;
    for (unsigned i = 0; i < 4; ++i) {
      std::vector<double> values = reference::bell(32 * 48, 100 * family + i);
      for (unsigned const step : steps) {
        std::vector<double> const noise = reference::bell(values.size(), 1000 * step + i);
        for (std::size_t k = 0; k < values.size(); ++k) values[k] += 0.02 * noise[k];
      }
      tensors.push_back(vector_of(formatted("layers.{}.weight", i), dtype::f32, values));
      tensors.back().dims = {32, 48};
    }
    return tensors;
  }

  static std::vector<std::string> paths_in(value const& list) {
    return vector_from(list.items(), [](value const& one) { return one["path"].text(); });
  }

  static std::vector<std::string> edges_in(value const& report) {
    return vector_from(report["edges"].items(), [](value const& link) {
      return formatted("{} {} {} {}", link["a"].text(), link["directed"].is_true() ? ">" : "-", link["b"].text(),
                       link["kind"].text());
    });
  }

  [[nodiscard]] value lineage(std::string const& arguments, int exit_status = 0) const {
    command_result const result = shell("gpudiff lineage --json " + arguments);
    EXPECT_EQ(result.exit_status, exit_status) << result.err;
    return parse_json(result.out);
  }

  [[nodiscard]] std::string log_of(std::string const& arguments) const {
    return shell("gpudiff lineage -v " + arguments).err;
  }
};

TEST_F(lineage_of_models, finds_models_at_any_depth_and_each_once) {
  for (char const* name : {"r/loose.safetensors", "r/a/model.safetensors", "r/a/checkpoint-5/model.safetensors",
                           "r/a/model.fp16.safetensors", "r/a/checkpoint-5/optimizer.pt", "r/team/x/one.safetensors",
                           "r/team/x/two.safetensors", "r/.trash/old.safetensors"})
    save(name, weights(1));
  write("r/team/notes.txt", "hello");
  std::filesystem::create_directory_symlink("..", path("r/team/up"));
  EXPECT_THAT(paths_in(lineage("r r/a")["models"]),
              ElementsAre("r/a", "r/a/checkpoint-5", "r/loose.safetensors", "r/team/x/one.safetensors",
                          "r/team/x/two.safetensors"));
}

TEST_F(lineage_of_models, reports_an_unreadable_model_and_goes_on) {
  save("r/a.safetensors", weights(1));
  save("r/c.safetensors", weights(1, {1}));
  write("r/b.safetensors", read("r/a.safetensors").substr(0, 9000));
  value const report = lineage("r absent", 1);
  EXPECT_THAT(paths_in(report["errors"]), ElementsAre("r/b.safetensors", "absent"));
  EXPECT_THAT(report["errors"].items()[0]["error"].text(), HasSubstr("truncated"));
  EXPECT_THAT(edges_in(report), ElementsAre("r/a.safetensors - r/c.safetensors fine_tune"));
  write("empty/notes.txt", "hello");
  EXPECT_THAT(refusal(R"({"op": "lineage", "inputs": ["empty"]})"), HasSubstr("no weight files"));
}

TEST_F(lineage_of_models, counts_the_bytes_of_copies_and_not_of_links) {
  save("a.safetensors", weights(1));
  std::filesystem::create_hard_link(path("a.safetensors"), path("b.safetensors"));
  EXPECT_EQ(lineage(".")["duplicate_bytes"].if_count(), 0);
  std::vector<test_tensor> renamed = weights(1);
  for (test_tensor& one : renamed) one.name.insert(0, "other.");
  renamed.push_back(vector_of("position_ids", dtype::i64, {0, 1}));
  save("c.safetensors", renamed);
  EXPECT_EQ(lineage(".")["duplicate_bytes"].if_count(), read("c.safetensors").size());
}

TEST_F(lineage_of_models, takes_no_rearranged_or_extended_model_for_a_duplicate) {
  std::vector<test_tensor> tensors = weights(1);
  save("a", tensors);
  std::swap(tensors[0].name, tensors[1].name);
  save("swapped", tensors);
  tensors = weights(1);
  tensors.push_back(sample_tensor("head.weight", dtype::f32, {2, 48}, 9));
  save("headed", tensors);
  EXPECT_THAT(edges_in(lineage("a swapped")), ElementsAre("a - swapped fine_tune"));
  EXPECT_THAT(edges_in(lineage("a headed")), ElementsAre("a - headed fine_tune"));
}

TEST_F(lineage_of_models, takes_a_direction_from_records_alone) {
  save("base/model.safetensors", weights(1));
  save("tuned/model.safetensors", weights(1, {1}));
  EXPECT_THAT(edges_in(lineage("tuned base")), ElementsAre("tuned - base fine_tune"));
  write("tuned/README.md", "---\nlicense: mit\nbase_model:\n- org/Base\ntags:\n- tuned\n---\n");
  EXPECT_THAT(edges_in(lineage("tuned base")), ElementsAre("base > tuned fine_tune"));
  write("base/config.json", R"({"_name_or_path": "/old/tuned/"})");
  EXPECT_THAT(edges_in(lineage("tuned base")), ElementsAre("tuned - base fine_tune"));

  save("run/checkpoint-10/model.safetensors", weights(2));
  save("run/checkpoint-20/model.safetensors", weights(2, {1}));
  EXPECT_THAT(edges_in(lineage("run")), ElementsAre("run/checkpoint-10 - run/checkpoint-20 fine_tune"));
  write("run/checkpoint-10/trainer_state.json", R"({"global_step": 10})");
  write("run/checkpoint-20/trainer_state.json", R"({"global_step": 20})");
  EXPECT_THAT(edges_in(lineage("run")), ElementsAre("run/checkpoint-10 > run/checkpoint-20 fine_tune"));
}

TEST_F(lineage_of_models, resumed_reads_only_what_is_new_or_changed) {
  save("r/a.safetensors", weights(1));
  save("r/b/model.safetensors", weights(1, {1}));
  std::string const fresh = to_json(lineage("r --resume"));
  EXPECT_THAT(log_of("r --resume"), HasSubstr("read 0 B"));
  EXPECT_EQ(to_json(lineage("r --resume")), fresh);
  save("r/c.safetensors", weights(2));
  EXPECT_THAT(log_of("r --resume"), HasSubstr("read 24.6 kB"));
  // With the same size and time.
  auto const time = std::filesystem::last_write_time(path("r/c.safetensors"));
  save("r/c.safetensors", weights(1, {1, 2}));
  std::filesystem::last_write_time(path("r/c.safetensors"), time);
  EXPECT_THAT(edges_in(lineage("r --resume")),
              ElementsAre("r/a.safetensors - r/b fine_tune", "r/b - r/c.safetensors fine_tune"));
  EXPECT_THAT(log_of("r --resume --exclude layers.0.weight"), HasSubstr("read 55.3 kB"));
}

TEST_F(lineage_of_models, reads_a_model_again_if_its_sketches_are_damaged) {
  save("a", weights(1));
  std::filesystem::permissions(path("a"), std::filesystem::perms::owner_read);
  static_cast<void>(lineage("a --resume"));
  std::string const kept = files().back();
  EXPECT_EQ(std::filesystem::status(path(kept)).permissions() & std::filesystem::perms::others_read,
            std::filesystem::perms::none);
  std::string bytes = read(kept);
  bytes[bytes.size() - 100] ^= 1;
  std::filesystem::remove(path(kept));
  write(kept, bytes);
  EXPECT_THAT(lineage("a --resume")["warnings"].texts(), ElementsAre(HasSubstr("checksum")));
  EXPECT_THAT(lineage("a --resume")["warnings"].texts(), IsEmpty());
}

TEST_F(lineage_of_models, is_a_job_of_a_manifest) {
  save("r/a.safetensors", weights(1));
  save("r/b.safetensors", weights(2));
  write("jobs.json", R"([{"id": "all", "op": "lineage", "inputs": ["r"], "report": "edges.csv"}])");
  EXPECT_EQ(shell("gpudiff --manifest jobs.json --out out --resume").exit_status, 0);
  EXPECT_THAT(read("edges.csv"), HasSubstr("a,b,kind,directed,rel_l2,why"));
  value const again = parse_json(shell("gpudiff --manifest jobs.json --out out --resume --json").out);
  EXPECT_TRUE(again["jobs"].items()[0]["reused"].is_true());
  EXPECT_EQ(again["jobs"].items()[0]["verdict"].text(), "2 models in 2 families");
}

TEST_F(lineage_of_models, fingerprint_and_stats_take_a_folder_of_models) {
  save("r/a.safetensors", weights(1));
  save("r/b/model.safetensors", weights(2));
  save("r/c.safetensors", weights(3));
  for (std::string const op : {"fingerprint", "stats"}) {
    EXPECT_THAT(paths_in(parse_json(shell(formatted("gpudiff {} r --json", op)).out)["models"]),
                ElementsAre("r/a.safetensors", "r/b", "r/c.safetensors"));
  }
}

}  // namespace
}  // namespace gpudiff
