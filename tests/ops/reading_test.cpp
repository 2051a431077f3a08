#define XXH_INLINE_ALL
#include <xxhash.h>

#include "core/json.hpp"
#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

using reading_ops = workspace;
using reference::inf;
using reference::nan;

value first_model(value const& report) { return report["models"].items().at(0); }

TEST_F(reading_ops, inspect_lists_headers) {
  save("m", {sample_tensor("w.10", dtype::bf16, {2, 3}, 1), sample_tensor("w.9", dtype::i64, {}, 2)},
       R"({"note": "x"})");
  value const report = run(R"({"op": "inspect", "inputs": ["m"]})");
  EXPECT_EQ(to_json(array{report["schema"], report["op"], report["warnings"]}), R"([1,"inspect",[]])");
  value const m = first_model(report);
  EXPECT_EQ(to_json(array{m["path"], m["format"], m["parameters"], m["bytes"], m["metadata"]}),
            R"(["m","safetensors",7,20,{"note":"x"}])");
  EXPECT_EQ(to_json(m["tensors"]),
            R"([{"name":"w.9","dtype":"I64","shape":[]},{"name":"w.10","dtype":"BF16","shape":[2,3]}])");
}

TEST_F(reading_ops, include_and_exclude_choose_tensors) {
  save("m", {vector_of("a.weight", dtype::f32, {1}), vector_of("a.bias", dtype::f32, {1}),
             vector_of("b.weight", dtype::f32, {1})});
  EXPECT_THAT(names_in(first_model(
                  run(R"({"op": "stats", "inputs": ["m"], "include": "a.*", "exclude": ["*.bias"]})"))["tensors"]),
              ElementsAre("a.weight"));
  EXPECT_THAT(refusal(R"({"op": "stats", "inputs": ["m"], "include": ["a.*", "c*"]})"),
              HasSubstr("'c*' matches no tensor"));
}

TEST_F(reading_ops, stats_gives_every_figure_over_the_finite_values) {
  save("m", {vector_of("w", dtype::f16, {0, 1, 2, 9, nan, inf, -inf})});
  value const w = first_model(run(R"({"op": "stats", "inputs": ["m"]})"))["tensors"].items().at(0);
  std::map<std::string, double> const expected{{"count", 7},
                                               {"nan", 1},
                                               {"inf", 2},
                                               {"zeros", 1},
                                               {"mean", 3},
                                               {"variance", 12.5},
                                               {"std_dev", std::sqrt(12.5)},
                                               {"min", 0},
                                               {"max", 9},
                                               {"range", 9},
                                               {"median", 1.5},
                                               {"25th_percentile", 0.75},
                                               {"75th_percentile", 3.75},
                                               {"iqr", 3},
                                               {"skewness", 45 / std::pow(12.5, 1.5)},
                                               {"kurtosis", 348.5 / 156.25 - 3}};
  for (auto const& [key, figure] : expected) EXPECT_NEAR(number(w[key]), figure, 1e-14) << key;
}

TEST_F(reading_ops, stats_gives_null_where_a_figure_is_undefined) {
  save("m", {{"complex", dtype::c64, {1}, std::string(8, '\0')},
             vector_of("constant", dtype::f32, {2, 2}),
             vector_of("empty", dtype::f32, {}),
             vector_of("nan", dtype::f32, {nan})});
  value const report = run(R"({"op": "stats", "inputs": ["m"]})");
  array figures;
  value const m = first_model(report);
  for (value const& entry : m["tensors"].items())
    figures.emplace_back(array{entry["nan"], entry["median"], entry["skewness"]});
  EXPECT_EQ(to_json(figures), "[[null,null,null],[0,2.0,null],[0,null,null],[1,null,null]]");
  EXPECT_THAT(report["warnings"].texts(), ElementsAre(HasSubstr("'complex' (C64)")));
}

TEST_F(reading_ops, diff_reports_structure_and_figures) {
  save("a", {vector_of("w", dtype::f32, {3, 4}), vector_of("grown", dtype::f32, {1}), vector_of("old", dtype::u8, {1}),
             vector_of("cast", dtype::f32, {12})});
  save("b", {vector_of("w", dtype::f32, {3, 0}), vector_of("grown", dtype::f32, {1, 2}),
             vector_of("new", dtype::u8, {1}), vector_of("cast", dtype::f16, {12})});
  value const report = run(R"({"op": "diff", "inputs": ["a", "b"]})");
  EXPECT_EQ(to_json(report["identical"]), "false");
  EXPECT_EQ(to_json(report["only_in_a"]), R"([{"name":"old","dtype":"U8","shape":[1]}])");
  EXPECT_THAT(names_in(report["only_in_b"]), ElementsAre("new"));
  EXPECT_THAT(names_in(report["mismatched"]), ElementsAre("cast", "grown"));
  ASSERT_THAT(names_in(report["tensors"]), ElementsAre("cast", "w"));
  std::map<std::string, double> const expected{{"count", 2},   {"changed", 1},  {"non_finite", 0},
                                               {"max_abs", 4}, {"mean_abs", 2}, {"rmse", std::sqrt(8)},
                                               {"l2", 4},      {"rel_l2", 0.8}, {"cosine", 0.6}};
  for (auto const& [key, figure] : expected) EXPECT_DOUBLE_EQ(number(report["tensors"].items()[1][key]), figure) << key;
  EXPECT_DOUBLE_EQ(number(report["total"]["rel_l2"]), 4.0 / 13);
}

TEST_F(reading_ops, diff_check_follows_values_and_tolerances_not_dtypes) {
  save("a", {vector_of("w", dtype::f32, {1, 100, nan})});
  save("half", {vector_of("w", dtype::f16, {1, 100, nan})});
  save("moved", {vector_of("w", dtype::f32, {1, 101, nan})});
  EXPECT_TRUE(run(R"({"op": "diff", "inputs": ["a", "a"], "check": true})")["identical"].is_true());
  EXPECT_FALSE(run(R"({"op": "diff", "inputs": ["a", "half"], "check": true})")["identical"].is_true());
  run(R"({"op": "diff", "inputs": ["a", "moved"], "check": true})", 1);
  run(R"({"op": "diff", "inputs": ["a", "moved"], "check": true, "rtol": 0.01})");
  run(R"({"op": "diff", "inputs": ["a", "moved"], "check": true, "atol": "0.5"})", 1);
  EXPECT_TRUE(
      run(R"({"op": "diff", "inputs": ["a", "moved"], "check": true, "structure_only": true})")["identical"].is_null());
}

TEST_F(reading_ops, diff_never_calls_equal_what_it_could_not_compare) {
  save("a", {{"w", dtype::f6_e2m3, {4}, "abc"}});
  save("other", {vector_of("v", dtype::f32, {1})});
  value const undecodable = run(R"({"op": "diff", "inputs": ["a", "a"], "check": true})", 1);
  EXPECT_EQ(to_json(array{undecodable["identical"], undecodable["not_compared"]}), R"([false,["w"]])");
  value const disjoint = run(R"({"op": "diff", "inputs": ["a", "other"]})");
  EXPECT_FALSE(disjoint["identical"].is_true());
  EXPECT_THAT(disjoint["warnings"].texts(), ElementsAre(HasSubstr("no tensor name in common")));
}

TEST_F(reading_ops, diff_pairs_renamed_tensors) {
  save("a", {vector_of("w", dtype::f32, {1})});
  save("b", {vector_of("net.w", dtype::f32, {1})});
  value const report = run(R"({"op": "diff", "file1": "a", "file2": "b", "rename": "net=", "check": true})");
  EXPECT_THAT(names_in(report["tensors"]), ElementsAre("w"));
  EXPECT_FALSE(report["identical"].is_true());
}

std::string xxh3(std::string const& bytes) {
  XXH128_canonical_t canonical;
  XXH128_canonicalFromHash(&canonical, XXH3_128bits(bytes.data(), bytes.size()));
  return {reinterpret_cast<char const*>(canonical.digest), sizeof canonical.digest};
}

std::string as_digest(std::string const& hash) {
  std::string text = "g1:";
  for (char const byte : hash) text += formatted("{:02x}", static_cast<unsigned char>(byte));
  return text;
}

TEST_F(reading_ops, fingerprint_digests_follow_their_documented_bytes) {
  auto const u64 = [](std::uint64_t n) { return reference::raw_bytes<std::uint64_t>({n}); };
  test_tensor const large = sample_tensor("w.10", dtype::f32, {3, 30000}, 1);
  test_tensor const empty{"w.9", dtype::u8, {0}, ""};
  save("m", {large, empty});
  std::string const large_hash = xxh3(u64(3) + "F32" + u64(2) + u64(3) + u64(30000) +
                                      xxh3(large.bytes.substr(0, 262144)) + xxh3(large.bytes.substr(262144)));
  std::string const empty_hash = xxh3(u64(2) + "U8" + u64(1) + u64(0));
  value const m = first_model(run(R"({"op": "fingerprint", "inputs": ["m"]})"));
  EXPECT_EQ(m["tensors"].items().at(1)["digest"].text(), as_digest(large_hash));
  EXPECT_EQ(m["digest"].text(), as_digest(xxh3(u64(4) + "w.10" + large_hash + u64(3) + "w.9" + empty_hash)));
}

TEST_F(reading_ops, fingerprint_sums_sigmoids_and_warns_of_nan) {
  save("m", {vector_of("a", dtype::f32, {inf, 0, 100}), vector_of("b", dtype::bf16, {-inf})});
  save("damaged", {vector_of("a", dtype::f32, {nan})});
  value const report = run(R"({"op": "fingerprint", "inputs": ["m", "damaged"]})");
  EXPECT_EQ(number(first_model(report)["sigmoid_sum"]), 0.5);
  EXPECT_TRUE(report["models"].items()[1]["sigmoid_sum"].is_null());
  EXPECT_THAT(report["warnings"].texts(), ElementsAre(HasSubstr("NaN in 'a'")));
}

}  // namespace
}  // namespace gpudiff
