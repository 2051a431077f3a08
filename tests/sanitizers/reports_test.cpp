#include <gtest/gtest-spi.h>

#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

class sanitizer_reports : public workspace {
 protected:
  sanitizer_reports() {
    save("a", {vector_of("w", dtype::f32, {1})});
    save("b", {vector_of("w", dtype::f32, {2})});
  }

  /// The check fails, and then the fault strikes. Neither its status nor its messages need reach the test.
  void expect_failure_of_test(std::string const& fault, std::string const& report) const {
    std::string const check = "gpudiff_planted diff a b --check >/dev/null 2>&1; echo $?";
    EXPECT_EQ(shell(check).out, "1\n");
    std::string status;
    EXPECT_NONFATAL_FAILURE(status = shell(formatted("GPUDIFF_PLANTED={} {}", fault, check)).out, report);
    EXPECT_EQ(status, "86\n");
  }
};

#ifdef __SANITIZE_ADDRESS__
TEST_F(sanitizer_reports, of_an_overflow_fail_a_test) { expect_failure_of_test("overflow", "heap-buffer-overflow"); }
TEST_F(sanitizer_reports, of_undefined_behaviour_fail_a_test) { expect_failure_of_test("undefined", "runtime error"); }
#endif
#ifdef __SANITIZE_THREAD__
TEST_F(sanitizer_reports, of_a_race_fail_a_test) { expect_failure_of_test("race", "data race"); }
#endif

}  // namespace
}  // namespace gpudiff
