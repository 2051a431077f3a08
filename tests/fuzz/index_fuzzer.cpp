#include "formats/folders/shard_index.hpp"
#include "tests/fuzz/fuzzer.hpp"

namespace gpudiff::fuzz {
namespace {

void parse_index(std::string const& bytes) {
  read_ends(read_shard_index(bytes, [](std::string const& name) {
    require_inside_folder(name);
    checkpoint shard;
    for (char const* held : {"embed.weight", "expanded", "half", "head.weight", "layers.9.mask", "layers.10.bias",
                             "steps", "transposed", "window"})
      shard.tensors.push_back({{held, dtype::u8, {1}}, in_memory("x")});
    return shard;
  }));
}

}  // namespace

target index_target() { return {parse_index, fixtures({"sharded/*.json"})}; }

}  // namespace gpudiff::fuzz
