#include <gmock/gmock.h>

#include <random>

#include "tests/fuzz/fuzzer.hpp"

// What every build can do without libFuzzer. Under the sanitizers it finds what a short run of that would.
namespace gpudiff::fuzz {
namespace {

std::string mutated(std::string bytes, std::mt19937& random) {
  constexpr std::string_view telling_bytes{
      "\0\x01\x7F\x80\xFF"
      "019-e\"[]{},\n",
      17};
  for (auto edits = 1 + random() % 3; edits != 0 && !bytes.empty(); --edits) {
    std::size_t const at = random() % bytes.size();
    switch (random() % 8) {
      case 0: bytes.erase(at, 1 + random() % 16); break;
      case 1: bytes.insert(at, bytes.substr(random() % bytes.size(), 1 + random() % 16)); break;
      case 2:
      case 3:
      case 4: bytes[at] = telling_bytes[random() % telling_bytes.size()]; break;
      default: bytes[at] = static_cast<char>(bytes[at] ^ (1 << (random() % 8)));
    }
  }
  return bytes;
}

std::vector<std::string> target_names() {
  std::vector<std::string> names;
  for (auto const& entry : all_targets()) names.push_back(entry.first);
  return names;
}

class fuzz_replay : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(, fuzz_replay, testing::ValuesIn(target_names()), [](auto const& name) { return name.param; });

TEST_P(fuzz_replay, seeds_past_findings_and_their_mutants_are_taken_or_refused) {
  target const parser = all_targets().at(GetParam())();
  EXPECT_TRUE(std::ranges::any_of(parser.seeds, [&](std::string const& seed) { return parser.accepts(seed); }));

  std::vector<std::string> inputs = parser.seeds;
  std::string const findings = GPUDIFF_SOURCE_DIR "/tests/fuzz/findings/" + GetParam();
  for (std::string const& name : files_below(findings)) inputs.push_back(read_fixture(join_path(findings, name)));
  std::size_t const originals = inputs.size();
  std::mt19937 random{1};
  for (std::size_t i = 0; i < 400; ++i) inputs.push_back(mutated(inputs[i % originals], random));
  for (std::size_t i = 0; i < inputs.size(); ++i) EXPECT_NO_THROW(static_cast<void>(parser.accepts(inputs[i]))) << i;
}

}  // namespace
}  // namespace gpudiff::fuzz
