#include "formats/torch/read.hpp"
#include "tests/fuzz/fuzzer.hpp"

namespace gpudiff {

void parse(std::string const& bytes) {
  read_ends(torch::read(torch::open_zip_container(in_memory(bytes), bytes.size()), "file", "."));
}

}  // namespace gpudiff

GPUDIFF_FUZZ(gpudiff::parse)
