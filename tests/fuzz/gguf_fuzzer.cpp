#include "formats/gguf/read.hpp"
#include "tests/fuzz/fuzzer.hpp"

namespace gpudiff::fuzz {
namespace {

void parse_gguf(std::string const& bytes) {
  checkpoint const part = gguf::read(in_memory(bytes), bytes.size());
  read_ends(part);
  gguf::join_parts(part, "m-00001-of-00002.gguf", [&](std::string const& /*name*/) { return checkpoint{part}; });
}

}  // namespace

target gguf_target() { return {parse_gguf, fixtures({"gguf/*.gguf"})}; }

}  // namespace gpudiff::fuzz
