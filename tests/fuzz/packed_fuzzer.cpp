#include "formats/open.hpp"
#include "tests/fuzz/fuzzer.hpp"
#include "tests/support/memory_store.hpp"
#include "weights/decode.hpp"

namespace gpudiff {

/// The input is a config.json, a zero byte, and the model.safetensors beside it. An empty config stands for none.
void parse(std::string const& bytes) {
  std::size_t const config_size = bytes.find('\0');
  if (config_size == std::string::npos) return;
  std::map<std::string, std::string> files{{"m/model.safetensors", bytes.substr(config_size + 1)}};
  if (config_size != 0) files["m/config.json"] = bytes.substr(0, config_size);
  auto const stored = std::make_shared<checkpoint const>(
      open_checkpoint("m", {.files = std::make_shared<memory_store>(std::move(files))}));
  read_ends(*decode_weights(stored).index);
}

}  // namespace gpudiff

GPUDIFF_FUZZ(gpudiff::parse)
