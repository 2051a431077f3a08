#include "adapters/module_patterns.hpp"

#include <gtest/gtest.h>

#include <random>

#include "core/format.hpp"

namespace gpudiff::adapters {
namespace {

TEST(module_patterns, give_what_the_first_matching_expression_gives) {
  std::mt19937 random{1};
  auto const some_of = [&](std::vector<std::string> const& pieces, std::size_t most) {
    std::string text;
    for (std::size_t count = 1 + random() % most; count != 0; --count) text += pieces[random() % pieces.size()];
    return text;
  };
  std::size_t matches = 0;
  for (int trial = 0; trial < 100; ++trial) {
    module_patterns patterns;
    std::vector<std::regex> as_peft_has_them;
    for (int i = 0; i < 6; ++i) {
      std::string const pattern = some_of({"", "", "^", ".*"}, 1) +
                                  some_of({"a", "a", "1", "_", ".", "\\.", "a", "1", "\\d"}, 4) + some_of({"", "$"}, 1);
      ASSERT_TRUE(patterns.add(pattern, i));
      as_peft_has_them.emplace_back(R"((.*\.)?()" + pattern + ")$");
    }
    for (int i = 0; i < 30; ++i) {
      std::string const module = some_of({"a", "1", "_", "."}, 6);
      auto const first =
          std::ranges::find_if(as_peft_has_them, [&](std::regex const& one) { return std::regex_match(module, one); });
      matches += first != as_peft_has_them.end() ? 1 : 0;
      EXPECT_EQ(patterns.number_of(module).value_or(6), first - as_peft_has_them.begin()) << trial << " " << module;
    }
  }
  EXPECT_GT(matches, 300);
}

TEST(module_patterns, serve_a_pattern_for_each_expert_of_a_large_mixture) {
  auto const name = [](int i) { return formatted("model.layers.{}.mlp.experts.{}.up_proj", i / 384, i % 384); };
  module_patterns patterns;
  for (int i = 0; i < 18'432; ++i) ASSERT_TRUE(patterns.add(name(i), i));
  for (int i = 0; i < 18'432; ++i) ASSERT_EQ(patterns.number_of(name(i)), i);
}

}  // namespace
}  // namespace gpudiff::adapters
