// Commits the fault that GPUDIFF_PLANTED names once the product has done its work and chosen its exit status.
#include <climits>
#include <cstdlib>
#include <string_view>
#include <thread>
#include <vector>

namespace {

struct fault_at_exit {
  ~fault_at_exit() {
    char const* const chosen = std::getenv("GPUDIFF_PLANTED");
    std::string_view const fault = chosen != nullptr ? chosen : "";
    std::vector<int> numbers{INT_MAX};
    if (fault == "overflow") *numbers.end() = 1;
    if (fault == "undefined") ++numbers[0];
    if (fault == "race") {
      std::jthread const other{[&] { numbers[0] = 1; }};
      numbers[0] = 2;
    }
  }
} const planted;

}  // namespace
