#include "formats/exact_delta/codec.hpp"
#include "formats/exact_delta/read.hpp"
#include "tests/fuzz/fuzzer.hpp"

namespace gpudiff::fuzz {
namespace {

tensor tensor_in_memory(std::string name, dtype type, std::string const& bytes) {
  return {{std::move(name), type, {bytes.size() / traits_of(type).block_bytes}}, in_memory(bytes)};
}

/// The input is the index as JSON, a NUL and the frames: a checksum would stop a change to a packed index.
/// The base has zeros for `w`, F32 [70000].
void parse_exact_delta(std::string const& bytes) {
  std::size_t const end = std::min(bytes.find('\0'), bytes.size());
  checkpoint base;
  base.tensors = {tensor_in_memory("w", dtype::f32, std::string(280000, '\0'))};
  checkpoint delta;
  delta.tensors = {tensor_in_memory("frames", dtype::u8, bytes.substr(std::min(end + 1, bytes.size()))),
                   tensor_in_memory("index", dtype::u8, exact::pack_text(bytes.substr(0, end))),
                   tensor_in_memory("side_files", dtype::u8, exact::pack_text("{}"))};
  exact::read_side_files(delta);
  read_ends(exact::open_tuned(delta, base));
}

}  // namespace

target exact_delta_target() { return {parse_exact_delta, fixtures({"seeds/exact_delta"})}; }

}  // namespace gpudiff::fuzz
