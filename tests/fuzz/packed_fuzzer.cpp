#include "formats/open.hpp"
#include "tests/fuzz/fuzzer.hpp"
#include "tests/support/memory_store.hpp"
#include "weights/decode.hpp"

namespace gpudiff::fuzz {
namespace {

/// The input is a config.json, a zero byte, and the model.safetensors beside it. An empty config stands for none.
void parse_packed(std::string const& bytes) {
  std::size_t const config_size = bytes.find('\0');
  if (config_size == std::string::npos) return;
  std::map<std::string, std::string> files{{"m/model.safetensors", bytes.substr(config_size + 1)}};
  if (config_size != 0) files["m/config.json"] = bytes.substr(0, config_size);
  auto const stored = std::make_shared<checkpoint const>(
      open_checkpoint("m", {.files = std::make_shared<memory_store>(std::move(files))}));
  read_ends(*decode_weights(stored, "m").index);
}

std::vector<std::string> packed_seeds() {
  std::vector<std::string> seeds;
  for (std::string const& config : fixture_paths("packed/*/model/config.json"))
    seeds.push_back(read_fixture(config) + '\0' + read_fixture(join_path(parent_of(config), "model.safetensors")));
  return seeds;
}

}  // namespace

target packed_target() { return {parse_packed, packed_seeds()}; }

}  // namespace gpudiff::fuzz
