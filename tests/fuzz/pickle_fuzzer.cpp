#include "formats/torch/read.hpp"
#include "tests/fuzz/fuzzer.hpp"

namespace gpudiff::fuzz {
namespace {

/// The legacy layout is pickles and raw bytes, with no checksum for the fuzzer to satisfy.
void parse_pickle(std::string const& bytes) {
  read_ends(torch::read(torch::open_legacy_container(in_memory(bytes), bytes.size()), "file", ""));
}

}  // namespace

target pickle_target() { return {parse_pickle, fixtures({"torch/legacy*", "objects/legacy.pt"})}; }

}  // namespace gpudiff::fuzz
