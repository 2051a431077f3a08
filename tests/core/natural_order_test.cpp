#include "core/natural_order.hpp"

#include <random>

#include "core/text.hpp"
#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

TEST(natural_order_of_names, is_that_of_a_plain_sort_from_any_order) {
  std::minstd_rand random{1};  // NOLINT(cert-*): the test must repeat.
  for (int round = 0; round < 300; ++round) {
    std::vector<std::string> names(random() % 40);
    std::string_view const letters = round % 2 == 0 ? "012._a" : "129.";
    for (std::string& name : names) {
      while (random() % 6 != 0) name += letters[random() % letters.size()];
    }
    if (round % 3 != 0) std::ranges::sort(names);
    std::vector<std::string_view> const views{names.begin(), names.end()};
    ordered_names const order = natural_order(views);
    std::vector<std::string> const found = vector_from(order.places, [&](std::size_t i) { return names[i]; });
    sort_naturally(names);
    ASSERT_EQ(found, names);
    ASSERT_EQ(order.repeated.has_value(), std::ranges::adjacent_find(names) != names.end());
  }
}

}  // namespace
}  // namespace gpudiff
