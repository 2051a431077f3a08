#pragma once

#include <algorithm>
#include <cmath>
#include <map>

#include "core/format.hpp"
#include "core/json.hpp"
#include "tests/support/source_tree.hpp"
#include "tests/support/workspace.hpp"

namespace gpudiff {

/// A folder with a copy of tests/fixtures/packed: each NAME has a `model` and its library's `expected.safetensors`.
class packed_workspace : public workspace {
 protected:
  packed_workspace() {
    shell("cp -r '" + source_tree() + "/tests/fixtures/packed/.' .");
    index_ = read_json("index.json");
  }

  template <typename Check>
  void for_each_fixture(Check const& check) const {
    ASSERT_FALSE(index_.members().empty());
    for (member const& entry : index_.members()) {
      SCOPED_TRACE(entry.key);
      check(entry.key);
    }
  }

  [[nodiscard]] std::map<std::string, test_tensor> by_name(std::string const& file) const {
    std::map<std::string, test_tensor> tensors;
    for (test_tensor const& entry : load(file)) tensors.emplace(entry.name, entry);
    return tensors;
  }

  [[nodiscard]] std::map<std::string, test_tensor> expected_of(std::string const& fixture) const {
    return by_name(fixture + "/expected.safetensors");
  }

  /// Zero, unless the library takes several F32 steps, whose order is free.
  [[nodiscard]] double allowed_error(std::string const& fixture, test_tensor const& expected) const {
    double largest = 0;
    for (double const x : expected.values()) largest = std::max(largest, std::abs(x));
    return number(index_[fixture]["tolerance"]) * largest;
  }

  /// `file` holds the expected tensors and no others.
  void expect_decoded(std::string const& fixture, std::string const& file) const {
    ASSERT_TRUE(exists(file));
    auto found = by_name(file);
    for (auto const& [name, expected] : expected_of(fixture)) {
      auto const written = found.extract(name);
      ASSERT_TRUE(written) << name;
      EXPECT_EQ(written.mapped().dims, expected.dims) << name;
      EXPECT_THAT(written.mapped().values(),
                  testing::Pointwise(testing::DoubleNear(allowed_error(fixture, expected)), expected.values()))
          << name;
    }
    for (auto const& [name, unused] : found) ADD_FAILURE() << name << " was written too";
  }

  /// The report of a diff with the expected tensors pairs them all, and finds no more than the allowed error.
  void expect_all_paired(std::string const& fixture, value const& report) const {
    for (char const* key : {"only_in_a", "only_in_b", "not_compared"}) EXPECT_EQ(to_json(report[key]), "[]") << key;
    std::map<std::string, double> errors;
    for (value const& pair : report["tensors"].items()) errors[pair["name"].text()] = number(pair["max_abs"]);
    for (auto const& [name, expected] : expected_of(fixture)) {
      ASSERT_TRUE(errors.contains(name)) << name;
      EXPECT_LE(errors[name], allowed_error(fixture, expected)) << name;
    }
  }

  /// The report of `stats --decode` has the figures of the expected tensors.
  void expect_figures(std::string const& fixture, value const& report) const {
    auto const expected = expected_of(fixture);
    array const& measured = report["models"].items().at(0)["tensors"].items();
    EXPECT_EQ(measured.size(), expected.size());
    for (value const& found : measured) {
      test_tensor const& weight = expected.at(found["name"].text());
      for (auto const& [key, figure] : figures_of(weight.values()))
        EXPECT_NEAR(number(found[key]), figure, allowed_error(fixture, weight) + 1e-12) << weight.name << " " << key;
    }
  }

 private:
  static std::map<std::string, double> figures_of(std::vector<double> values) {
    std::sort(values.begin(), values.end());
    auto const count = static_cast<double>(values.size());
    double sum = 0;
    for (double const x : values) sum += x;
    double squares = 0;
    for (double const x : values) squares += (x - sum / count) * (x - sum / count);
    return {{"count", count},       {"min", values.front()},
            {"max", values.back()}, {"median", (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2},
            {"mean", sum / count},  {"std_dev", std::sqrt(squares / count)}};
  }

  value index_;
};

}  // namespace gpudiff
