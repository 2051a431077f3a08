#include "formats/open.hpp"
#include "tests/fuzz/fuzzer.hpp"
#include "tests/support/memory_store.hpp"

namespace gpudiff::fuzz {
namespace {

/// The input is each of the small files that say where a folder's weights are.
void parse_folder(std::string const& bytes) {
  static std::string const weights = fixtures({"model.safetensors"}).at(0);
  for (char const* name : {"m/model_index.json", "m/config.json", "m/latest", "m/latest_checkpointed_iteration.txt"}) {
    std::map<std::string, std::string> files{{name, bytes}, {"m/unet/model.safetensors", weights}};
    try {
      read_ends(open_checkpoint("m", {.files = std::make_shared<memory_store>(std::move(files))}));
    } catch (error const&) {
      continue;
    }
  }
}

}  // namespace

target folder_target() { return {parse_folder, fixtures({"seeds/folder_*"})}; }

}  // namespace gpudiff::fuzz
