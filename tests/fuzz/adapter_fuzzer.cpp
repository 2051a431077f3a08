#include <sstream>

#include "adapters/bake.hpp"
#include "core/json.hpp"
#include "kernels/cpu/cpu_backend.hpp"
#include "tests/fuzz/fuzzer.hpp"

namespace gpudiff::fuzz {
namespace {

/// The input is an adapter_config.json on one line, then a name and its sizes on each. After `=` they are the base's.
void parse_adapter(std::string const& bytes) {
  std::istringstream lines{bytes};
  std::string line;
  std::getline(lines, line);
  checkpoint index;
  checkpoint base;
  index.settings.push_back({"", "adapter_config.json", parse_json(line), nullptr});
  for (checkpoint* side = &index; std::getline(lines, line) && side->tensors.size() < 64;) {
    std::istringstream words{line};
    tensor entry;
    words >> entry.name;
    for (unsigned size = 0; entry.dims.size() < 4 && words >> size;) entry.dims.push_back(size % 10);
    entry.where = in_memory(std::string(entry.bytes(), '\x3F'));
    if (entry.name == "=") {
      side = &base;
    } else {
      side->tensors.push_back(std::move(entry));
    }
  }
  std::vector<tensor const*> all;
  all.reserve(index.tensors.size());
  for (tensor const& entry : index.tensors) all.push_back(&entry);
  std::optional<adapters::adapter> const found = adapters::read_adapter(index, all);
  if (!found) return;
  std::unique_ptr<kernels::backend> const host = kernels::open_cpu_backend("");
  checkpoint baked;
  for (auto const& [entry, placements] : adapters::place_adapter(*found, base).by_tensor)
    baked.tensors.push_back(adapters::with_updates(*host, *entry, placements, 1));
  read_ends(baked);
}

}  // namespace

target adapter_target() { return {parse_adapter, fixtures({"seeds/adapter"})}; }

}  // namespace gpudiff::fuzz
