// GPUDIFF_FUZZ_TARGET names the parser to fuzz, whose seeds are added to the corpus folder that is the last argument.
// Without that variable, the names are printed.
#include <cstdio>
#include <cstdlib>

#include "io/atomic_file.hpp"
#include "tests/fuzz/fuzzer.hpp"

namespace {

gpudiff::fuzz::target const& chosen_target() {
  static gpudiff::fuzz::target const chosen = gpudiff::fuzz::all_targets().at(std::getenv("GPUDIFF_FUZZ_TARGET"))();
  return chosen;
}

}  // namespace

// NOLINTNEXTLINE(readability-non-const-parameter): libFuzzer declares it.
extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  using namespace gpudiff;
  if (std::getenv("GPUDIFF_FUZZ_TARGET") == nullptr) {
    for (auto const& entry : fuzz::all_targets()) std::puts(entry.first.c_str());
    std::exit(0);
  }
  std::string const corpus = (*arguments)[*count - 1];
  std::vector<std::string> const& seeds = chosen_target().seeds;
  for (std::size_t i = 0; i < seeds.size() && is_folder(corpus); ++i)
    write_file_atomically(formatted("{}/seed-{}", corpus, i), seeds[i]);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(std::uint8_t const* data, std::size_t size) {
  static_cast<void>(chosen_target().accepts({data, data + size}));
  return 0;
}
