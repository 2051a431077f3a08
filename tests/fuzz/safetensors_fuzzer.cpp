#include "formats/identify.hpp"
#include "formats/safetensors/safetensors.hpp"
#include "tests/fuzz/fuzzer.hpp"

namespace gpudiff::fuzz {
namespace {

void parse_safetensors(std::string const& bytes) {
  identify(bytes.substr(0, identifying_bytes));
  read_ends(read_safetensors(in_memory(bytes), bytes.size()));
}

}  // namespace

target safetensors_target() { return {parse_safetensors, fixtures({"model.safetensors"})}; }

}  // namespace gpudiff::fuzz
