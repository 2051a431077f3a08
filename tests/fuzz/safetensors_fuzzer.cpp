#include "formats/identify.hpp"
#include "formats/safetensors/read.hpp"
#include "tests/fuzz/fuzzer.hpp"

namespace gpudiff {

void parse(std::string const& bytes) {
  identify(bytes.substr(0, identifying_bytes));
  read_ends(read_safetensors(in_memory(bytes), bytes.size()));
}

}  // namespace gpudiff

GPUDIFF_FUZZ(gpudiff::parse)
