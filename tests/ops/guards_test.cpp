#include "core/json.hpp"
#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

/// Applying the delta to `other` meets two guards: it is the wrong base, and the sum is too large for F16.
class guard_options : public workspace {
 protected:
  guard_options() {
    save("base", {vector_of("w", dtype::f16, {1})});
    save("tuned", {vector_of("w", dtype::f16, {40000})});
    save("other", {vector_of("w", dtype::f16, {40000})});
    shell("gpudiff delta base tuned -o delta.st");
  }

  [[nodiscard]] command_result applied(std::string const& options) const {
    return shell("gpudiff apply other delta.st -o out.st " + options);
  }
};

TEST_F(guard_options, force_passes_one_guard_and_not_the_next) {
  EXPECT_THAT(applied("").err, HasSubstr("--override wrong-base or --force"));
  command_result const forced = applied("--force");
  EXPECT_EQ(forced.exit_status, 2);
  EXPECT_THAT(forced.err, AllOf(HasSubstr("--override overflow"), HasSubstr("has passed wrong-base")));
  EXPECT_FALSE(exists("out.st"));
}

TEST_F(guard_options, an_override_passes_the_guard_that_it_names_alone) {
  EXPECT_THAT(applied("--override overflow").err, HasSubstr("wrong base"));
  EXPECT_THAT(applied("--override wrong-base").err, HasSubstr("too large"));
  EXPECT_THAT(applied("--override all").err, HasSubstr("expected one of overflow"));
  EXPECT_FALSE(exists("out.st"));
  for (char const* options : {"--override wrong-base --override overflow", "--override wrong-base --force"}) {
    EXPECT_EQ(applied(options).exit_status, 0) << options;
    EXPECT_TRUE(std::isinf(load("out.st").at(0).values().at(0)));
  }
}

}  // namespace
}  // namespace gpudiff
