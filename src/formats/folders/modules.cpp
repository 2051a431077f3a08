#include "formats/folders/modules.hpp"

#include "core/ranges.hpp"
#include "core/text.hpp"
#include "formats/folders/settings.hpp"
#include "formats/folders/shard_index.hpp"
#include "io/paths.hpp"

namespace gpudiff {
namespace {

void add_module(store const& files, std::string const& folder, std::string path, std::string const& type,
                std::vector<module_folder>& found) {
  constexpr std::size_t most_modules = 1000;
  if (found.size() == most_modules) fail(errc::unsupported, "it has more than the limit of {} modules", most_modules);
  while (path.ends_with('/')) path.pop_back();
  if (path == ".") path.clear();
  if (!path.empty()) require_inside_folder(path);
  std::string const kind = split(type, '.').back();
  found.push_back({path, contains(std::array{"Transformer", "Dense", "LayerNorm", "StaticEmbedding", "CNN", "LSTM",
                                             "WeightedLayerPooling", "SparseAutoEncoder"},
                                  kind)});
  if (kind != "Router" && kind != "Asym") return;
  std::string config = join_path(join_path(folder, path), "router_config.json");
  if (!files.status(config)) config = join_path(join_path(folder, path), "config.json");
  value const router = read_python_json(*with_context(config, [&] { return files.open(config); }));
  for (auto const& [name, inner] : router["types"].members())
    add_module(files, folder, join_path(path, name), inner.text(), found);
}

}  // namespace

std::vector<module_folder> read_modules(store const& files, std::string const& folder) {
  std::string const path = join_path(folder, modules_index);
  value const index = read_python_json(*with_context(path, [&] { return files.open(path); }));
  std::vector<module_folder> found;
  for (value const& entry : index.items())
    with_context(path, [&] { add_module(files, folder, entry["path"].text(), entry["type"].text(), found); });
  return found;
}

}  // namespace gpudiff
