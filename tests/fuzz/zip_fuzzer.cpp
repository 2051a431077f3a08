#include "formats/torch/read.hpp"
#include "tests/fuzz/fuzzer.hpp"

namespace gpudiff::fuzz {
namespace {

void parse_zip(std::string const& bytes) {
  read_ends(torch::read(torch::open_zip_container(in_memory(bytes), bytes.size()), "file", "."));
}

}  // namespace

target zip_target() {
  return {parse_zip,
          fixtures({"torch/zip*", "objects/zip_protocol4.pt", "objects/hidden.pt", "objects/two_models.pt"})};
}

}  // namespace gpudiff::fuzz
