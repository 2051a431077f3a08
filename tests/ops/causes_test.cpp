#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

class causes : public workspace {
 protected:
  static constexpr std::uint64_t side = 256;

  /// The one tensor's entry in the report. `reads_` becomes how many times over the pair was read.
  value compare(std::vector<double> const& a, std::vector<double> const& b, dtype type_of_b = dtype::f32) {
    std::string const first = reference::encode(dtype::f32, a);
    std::string const second = reference::encode(type_of_b, b);
    save("a", {{"w", dtype::f32, {side, side}, first}});
    save("b", {{"w", type_of_b, {side, side}, second}});
    write("jobs.json", R"([{"id": "pair", "op": "diff", "inputs": ["a", "b"]}])");
    shell("gpudiff --manifest jobs.json --out out");
    reads_ = number(read_json("out/summary.json")["bytes_read"]) / static_cast<double>(first.size() + second.size());
    return read_json("out/pair.json")["tensors"].items().at(0);
  }

  template <typename Value>
  static std::vector<double> matrix_of(Value value_at) {
    std::vector<double> values(side * side);
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = value_at(i);
    return values;
  }

  std::vector<double> const base_ = reference::bell(side * side, 1, 0, 1);
  std::vector<double> const noise_ = reference::bell(side * side, 2, 0, 1);
  double reads_ = 0;
};

TEST_F(causes, a_fine_tune_is_read_once_however_far_it_moved) {
  for (double const distance : {0.03, 0.06, 0.1, 0.4}) {
    for (dtype const type : {dtype::f32, dtype::bf16}) {
      value const found =
          compare(base_, matrix_of([&](std::size_t i) { return base_[i] + distance * noise_[i]; }), type);
      EXPECT_TRUE(found["cause"].is_null());
      EXPECT_EQ(reads_, 1) << distance;
    }
  }
}

TEST_F(causes, a_factor_needs_no_second_read_and_an_offset_one) {
  EXPECT_EQ(compare(base_, matrix_of([&](std::size_t i) { return 1.25 * base_[i]; }))["cause_detail"].text(),
            "b = a x 1.25");
  EXPECT_EQ(reads_, 1);
  EXPECT_EQ(compare(base_, matrix_of([&](std::size_t i) { return base_[i] - 0.125; }))["cause_detail"].text(),
            "b = a -0.125");
  EXPECT_EQ(reads_, 2);
}

TEST_F(causes, steps_of_one_size_and_either_sign_are_no_offset) {
  EXPECT_TRUE(compare(base_, matrix_of([&](std::size_t i) { return base_[i] + (noise_[i] < 0 ? -0.1 : 0.1); }))["cause"]
                  .is_null());
}

TEST_F(causes, a_transpose_is_found_even_where_the_cosine_stays_high) {
  for (double const mean : {0, 10}) {
    for (dtype const type : {dtype::f32, dtype::bf16}) {
      value const found =
          compare(matrix_of([&](std::size_t i) { return mean + base_[i]; }),
                  matrix_of([&](std::size_t i) { return mean + base_[i % side * side + i / side]; }), type);
      EXPECT_EQ(found["cause"].text(), "transposed");
      EXPECT_EQ(number(found["cosine"]) > 0.9, mean != 0);
    }
  }
}

}  // namespace
}  // namespace gpudiff
