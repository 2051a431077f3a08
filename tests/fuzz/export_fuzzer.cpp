#include "models/model.hpp"
#include "tests/fuzz/fuzzer.hpp"
#include "tests/support/memory_store.hpp"

namespace gpudiff::fuzz {
namespace {

/// As any op opens a file, so that packed weights are decoded too.
void parse_export(std::string const& bytes) {
  model const opened =
      open_model("m", {.files = std::make_shared<memory_store>(std::map<std::string, std::string>{{"m", bytes}})});
  read_ends(*opened.stored);
  if (opened.is_packed()) read_ends(*opened.decoded.index);
}

}  // namespace

target archive_target() { return {parse_export, fixtures({"exports/*.tar*"})}; }
target flax_target() { return {parse_export, fixtures({"exports/*.msgpack"})}; }
target hdf5_target() { return {parse_export, fixtures({"exports/*.h5"})}; }
target numpy_target() { return {parse_export, fixtures({"exports/array*"})}; }
target onnx_target() { return {parse_export, fixtures({"exports/*.onnx"})}; }

}  // namespace gpudiff::fuzz
