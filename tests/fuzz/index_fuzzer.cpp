#include "formats/folders/shard_index.hpp"
#include "tests/fuzz/fuzzer.hpp"

namespace gpudiff {

void parse(std::string const& bytes) {
  read_ends(read_shard_index(bytes, [](std::string const& name) {
    require_inside_folder(name);
    checkpoint shard;
    for (char const* held : {"embed.weight", "half", "steps"})
      shard.tensors.push_back({{held, dtype::u8, {1}}, in_memory("x")});
    return shard;
  }));
}

}  // namespace gpudiff

GPUDIFF_FUZZ(gpudiff::parse)
