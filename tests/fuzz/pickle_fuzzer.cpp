#include "formats/torch/read.hpp"
#include "tests/fuzz/fuzzer.hpp"

namespace gpudiff {

/// The legacy layout is pickles and raw bytes, with no checksum for the fuzzer to satisfy.
void parse(std::string const& bytes) {
  read_ends(torch::read(torch::open_legacy_container(in_memory(bytes), bytes.size()), "file", ""));
}

}  // namespace gpudiff

GPUDIFF_FUZZ(gpudiff::parse)
