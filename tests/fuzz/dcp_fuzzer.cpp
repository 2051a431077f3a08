#include "formats/open.hpp"
#include "tests/fuzz/fuzzer.hpp"
#include "tests/support/memory_store.hpp"

namespace gpudiff::fuzz {
namespace {

/// The input is the metadata of a folder whose data files are sound.
void parse_dcp(std::string const& bytes) {
  static std::map<std::string, std::string> const sound = fixture_folder("dcp");
  std::map<std::string, std::string> files = sound;
  files["m/.metadata"] = bytes;
  read_ends(open_checkpoint("m", {.files = std::make_shared<memory_store>(std::move(files)), .root = "."}));
}

}  // namespace

target dcp_target() { return {parse_dcp, fixtures({"dcp/.metadata"})}; }

}  // namespace gpudiff::fuzz
