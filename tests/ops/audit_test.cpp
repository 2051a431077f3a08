#include "core/json.hpp"
#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

using testing::Contains;

class auditing : public workspace {
 protected:
  /// Weights on a random walk, a bias from zero, a mask, a frozen tensor and a counter.
  static std::vector<test_tensor> weights_at(unsigned step) {
    std::vector<test_tensor> tensors;
    for (unsigned layer = 0; layer < 4; ++layer) {
      std::vector<double> values = reference::bell(layer == 0 ? 10000 : 200, layer, 0, layer == 3 ? 1e-30 : 0.02);
      for (unsigned s = 1; s <= step; ++s) {
        std::vector<double> const update = reference::bell(values.size(), 100 * s + layer, 0, 0.001);
        for (std::size_t i = 0; i < values.size(); ++i) values[i] += update[i];
      }
      tensors.push_back(vector_of(formatted("layers.{}.weight", layer), dtype::f32, values));
    }
    tensors[0].dims = {100, 100};
    tensors.insert(tensors.end(), {vector_of("causal", dtype::f32, {0, -reference::inf, 0, 0}),
                                   sample_tensor("frozen", dtype::bf16, {70}, 1),
                                   vector_of("steps", dtype::i64, {std::pow(100, step % 9)})});
    return tensors;
  }

  static std::string name_of_step(unsigned step) { return formatted("run/step-{}.safetensors", 300 * step); }

  void save_run(unsigned first, unsigned last) const {
    for (unsigned step = first; step <= last; ++step) save(name_of_step(step), weights_at(step));
  }

  template <typename Change>
  void damage(unsigned step, Change change) const {
    std::vector<test_tensor> tensors = weights_at(step);
    std::vector<double> values = tensors[0].values();
    change(values);
    tensors[0].bytes = reference::encode(dtype::f32, values);
    save(name_of_step(step), tensors);
  }

  value audit(int exit_status, std::string const& options = {}) const {
    return run(R"({"op": "audit", "inputs": "run", )" + options + "}", exit_status);
  }

  static std::string verdicts(value const& report) {
    std::string letters;
    for (value const& entry : report["models"].items()) letters += entry["verdict"].text().at(0);
    return letters;
  }

  static std::vector<std::string> findings(value const& report) {
    std::vector<std::string> lines;
    for (value const& f : report["findings"].items())
      lines.push_back(f["rule"].text() + " " + f["tensor"].text() + ": " + f["message"].text());
    return lines;
  }

  /// Runs a night's audit through a manifest, and returns how many checkpoints' worth of bytes it read.
  double night(int exit_status) {
    write("jobs.json", R"([{"id": "a", "op": "audit", "inputs": "run"}])");
    command_result const found = shell("gpudiff --manifest jobs.json --resume --json");
    EXPECT_EQ(found.exit_status, exit_status) << found.err;
    return number(parse_json(found.out)["bytes_read"]) / (4 * 10600 + 16 + 140 + 8);
  }
};

TEST_F(auditing, a_healthy_run_has_no_finding_and_is_read_about_once) {
  save_run(0, 19);
  save("run/last.safetensors", weights_at(19));
  EXPECT_LE(night(0), 1.15 * 20);
  value const report = read_json("gpudiff-out/a.json");
  EXPECT_THAT(findings(report), IsEmpty());
  EXPECT_EQ(to_json(array{report["first_bad"], report["last_good"]}), R"([null,"run/step-5700.safetensors"])");
  EXPECT_EQ(report["models"].items().back()["path"].text(), "run/last.safetensors");
}

TEST_F(auditing, each_fault_blames_its_checkpoint_and_tensor_alone) {
  using values = std::vector<double>;
  save_run(0, 5);
  for (auto const& [expected, change] : std::map<std::string, std::function<void(values&)>>{
           {"non_finite layers.0.weight: 1 NaN .* at .1, 23.", [](values& v) { v[123] = reference::nan; }},
           {"magnitude layers.0.weight: .*1e.36.* at .0, 7.", [](values& v) { v[7] = 1e36; }},
           {"zeroed layers.0.weight: all", [](values& v) { std::fill(v.begin(), v.end(), 0); }},
           {"zeroed layers.0.weight: 4,096 values in a row are zero, from element 99",
            [](values& v) { std::fill_n(v.begin() + 99, 4096, 0); }},
           {"spike layers.0.weight: .*shuffled", [](values& v) { std::reverse(v.begin(), v.end()); }},
           {"spike layers.0.weight: it moved",
            [](values& v) { std::for_each(v.begin(), v.end(), [](double& x) { x *= 2; }); }}}) {
    damage(4, change);
    value const report = audit(1);
    EXPECT_EQ(verdicts(report), "ggggbg") << expected;
    EXPECT_EQ(std::tuple(report["first_bad"].text(), report["last_good"].text()),
              std::tuple(name_of_step(4), name_of_step(3)));
    EXPECT_THAT(findings(report), Contains(testing::ContainsRegex(expected)));
  }
  damage(4, [](values& v) { std::for_each(v.begin(), v.end(), [](double& x) { x *= 2; }); });
  audit(0, R"("ignore": "spike:layers.0.*")");
  audit(0, R"("spike_factor": 100)");
  save(name_of_step(4), weights_at(1));
  EXPECT_THAT(findings(audit(1)), ElementsAre(HasSubstr("duplicate : its weights equal those of run/step-300")));
}

TEST_F(auditing, a_lasting_change_of_structure_is_reported_once) {
  save_run(0, 2);
  for (unsigned step = 3; step <= 5; ++step) {
    std::vector<test_tensor> tensors = weights_at(step);
    tensors.pop_back();
    save(name_of_step(step), tensors);
  }
  EXPECT_EQ(verdicts(audit(1)), "gggbgg");
}

TEST_F(auditing, a_tensor_that_stops_and_one_too_large_for_f16_are_warnings) {
  save_run(0, 3);
  damage(4, [](std::vector<double>& v) { v = weights_at(3)[0].values(); });
  EXPECT_THAT(findings(audit(0)), ElementsAre(HasSubstr("frozen layers.0.weight")));
  save("one", {vector_of("w", dtype::f32, {7e4, 8e4})});
  EXPECT_THAT(findings(run(R"({"op": "audit", "inputs": "one"})")), ElementsAre(HasSubstr("half_overflow w")));
}

TEST_F(auditing, only_the_newest_can_be_pending_and_only_for_ten_minutes) {
  save_run(0, 2);
  shell("truncate -s -5 run/step-600.safetensors");
  EXPECT_EQ(verdicts(audit(0, R"("resume": true)")), "ggp");
  shell("touch --date='11 minutes ago' run/step-600.safetensors");
  EXPECT_EQ(verdicts(audit(1, R"("resume": true)")), "ggb");
  save_run(2, 3);
  shell("truncate -s -5 run/step-600.safetensors");
  EXPECT_EQ(verdicts(audit(1, R"("resume": true)")), "ggbg");
}

TEST_F(auditing, a_night_reads_two_checkpoints_and_remembers_deleted_ones) {
  save_run(0, 4);
  EXPECT_EQ(night(0), 5);
  EXPECT_EQ(night(0), 0);
  shell("rm run/step-0.* run/step-300.* run/step-600.*");
  save_run(5, 5);
  EXPECT_EQ(night(0), 2);
  save(name_of_step(6), weights_at(1));
  EXPECT_EQ(night(1), 2);
  EXPECT_THAT(findings(read_json("gpudiff-out/a.json")), ElementsAre(HasSubstr("step-300")));
  save_run(7, 7);
  EXPECT_EQ(night(1), 2);
  shell("rm " + name_of_step(6));
  EXPECT_EQ(night(0), 0);
}

TEST_F(auditing, optimizer_state_and_zip_checksums_are_checked) {
  save("run/checkpoint-1/model.safetensors", weights_at(1));
  save("state", {vector_of("state.0.exp_avg", dtype::f32, {-1, reference::inf}),
                 vector_of("state.0.exp_avg_sq", dtype::f32, {1, -1})});
  run(R"({"op": "cast", "inputs": "state", "output": "run/checkpoint-1/optimizer.pt"})");
  EXPECT_THAT(findings(audit(1)),
              ElementsAre(HasSubstr("optimizer state.0.exp_avg: 0 NaN and 1 inf"), HasSubstr("cannot be negative")));

  run(R"({"op": "cast", "inputs": "run/checkpoint-1", "output": "m.pt"})");
  run(R"({"op": "audit", "inputs": "m.pt"})");
  std::string bytes = read("m.pt");
  bytes[bytes.find(weights_at(1)[1].bytes)] ^= 1;
  write("m.pt", bytes);
  EXPECT_THAT(findings(run(R"({"op": "audit", "inputs": "m.pt"})", 1)),
              ElementsAre(AllOf(HasSubstr("unreadable layers.1.weight"), HasSubstr("CRC-32"))));
  for (char const* name : {"dcp", "sharded", "torch/zip_deflated.ckpt"})
    run(formatted(R"({{"op": "audit", "inputs": "{}/tests/fixtures/{}"}})", GPUDIFF_SOURCE_DIR, name));
}

TEST_F(auditing, five_hundred_checkpoints_fit_256_open_files) {
  for (unsigned step = 1; step <= 500; ++step)
    save(name_of_step(step), {vector_of("w", dtype::f32, std::vector<double>(8, 1 + step / 1000.0))});
  EXPECT_THAT(shell("ulimit -n 256; gpudiff audit run/*").out,
              testing::StartsWith("Good: no error in 500 checkpoints"));
}

}  // namespace
}  // namespace gpudiff
