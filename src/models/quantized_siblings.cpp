#include "models/promises.hpp"

#include <algorithm>

#include "core/ranges.hpp"
#include "core/text.hpp"
#include "models/loaders/loader.hpp"
#include "weights/scales.hpp"

namespace gpudiff {
namespace {

using leaf_set = std::set<std::string>;

bool holds_codes(tensor const& entry) {
  bool const is_narrow =
      !is_blocked(entry.type) && traits_of(entry.type).block_bytes == 1 && entry.type != dtype::boolean;
  return entry.dims.size() >= 2 && !is_scale(entry) &&
         (is_narrow || entry.type == dtype::i32 || entry.type == dtype::u32);
}

/// For each module with codes, the last parts of its tensors' names, less `bias`. Those with one type of codes go
/// together.
std::map<dtype, std::map<std::string, leaf_set>> quantized_layers(checkpoint const& stored) {
  std::map<std::string, dtype> types;
  for (tensor const& entry : stored.tensors) {
    if (holds_codes(entry)) types.try_emplace(entry.name.substr(0, entry.name.rfind('.')), entry.type);
  }
  std::map<dtype, std::map<std::string, leaf_set>> layers;
  for (tensor const& entry : types.empty() ? std::span<tensor const>{} : std::span{stored.tensors}) {
    // bitsandbytes keeps its parts below `weight`.
    std::size_t const dot = std::min(entry.name.rfind('.'), entry.name.find(".weight."));
    auto const type = types.find(entry.name.substr(0, dot));
    if (type != types.end() && !entry.name.ends_with(".bias"))
      layers[type->second][type->first].insert(entry.name.substr(dot + 1));
  }
  return layers;
}

}  // namespace

std::vector<broken_promise> parts_that_layers_lack(checkpoint const& stored) {
  std::vector<broken_promise> found;
  for (auto const& [type, layers] : quantized_layers(stored)) {
    std::map<leaf_set, std::size_t> counts;
    for (auto const& [module, leaves] : layers) ++counts[leaves];
    auto const usual = std::ranges::max_element(counts, {}, [](auto const& entry) {
      return std::pair{entry.second, entry.first.size()};
    });
    // Kinds of layer may be quantized in different ways, so the same kind must have the part in another place.
    std::set<std::string> usual_kinds;
    for (auto const& [module, leaves] : layers) {
      if (leaves == usual->first) usual_kinds.insert(table_spelling(module));
    }
    for (auto const& [module, leaves] : layers) {
      std::vector<std::string> lacking;
      std::ranges::set_difference(usual->first, leaves, std::back_inserter(lacking));
      bool const is_odd_one_out = layers.size() == usual->second + 1 ||
                                  (usual_kinds.contains(table_spelling(module)) && 3 * counts[leaves] <= usual->second);
      if (!lacking.empty() && is_odd_one_out && std::ranges::includes(usual->first, leaves))
        found.push_back(
            {formatted("{}.{}", module, lacking[0]),
             formatted("it is missing, and {} have theirs", counted(usual->second, "other quantized layer"))});
    }
  }
  return found;
}

}  // namespace gpudiff
