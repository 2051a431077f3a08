#include "ops/adapters/lora_targets.hpp"

#include <algorithm>
#include "adapters/placement.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"

namespace gpudiff {
namespace {

std::optional<adapters::lora_module> module_by_loader(live_model const& live, std::string const& name,
                                                      shape const& dims) {
  if (live.is_tied(name) && !live.rules().is_tied_by_pattern(name)) return std::nullopt;
  layer_kind const kind = live.rules().kind_of(name);
  std::string const owner = name.substr(0, name.rfind('.'));
  value const& excluded = adapters::tables()["without_lora"];
  if (owner == name || (contains(excluded["types"].texts(), live.rules().config().type) &&
                        any_glob_matches(excluded["layers"].texts(), owner)))
    return std::nullopt;
  adapters::lora_module module{.path = {{}, owner}, .factors = {}, .is_settled = true};
  if (kind == layer_kind::parameter || kind == layer_kind::transposed_parameter) {
    if (dims.size() > 3) return std::nullopt;
    module.path.name = name;
    module.is_parameter = true;
    module.experts = dims.size() == 3 ? dims[0] : 1;
    module.is_transposed = dims.size() == 3 && kind == layer_kind::transposed_parameter;
    return module;
  }
  if (!name.ends_with(".weight")) return std::nullopt;
  module.kernel = {dims.begin() + 2, dims.end()};
  module.is_embedding = kind == layer_kind::embedding;
  module.is_transposed = kind != layer_kind::plain;
  return module;
}

}  // namespace

model as_loaded(model const& input, live_model const& live, std::set<std::string>& opaque) {
  std::set<tensor const*> const selected{input.tensors.begin(), input.tensors.end()};
  auto const index = std::make_shared<checkpoint>();
  std::set<tensor const*> seen;
  for (std::string const& name : live.names()) {
    std::optional<tensor> values = live.values_of(name);
    std::vector<tensor const*> sources = live.sources_of(name);
    if (sources.empty() && values) {
      auto const is_its_source = [&](tensor const& entry) { return identity_of(entry) == identity_of(*values); };
      tensor const* const stored = live.stored_as(name);
      sources = {stored != nullptr ? stored : &*std::ranges::find_if(input.index->tensors, is_its_source)};
    }
    if (!values || !std::ranges::all_of(sources, [&](tensor const* one) { return selected.contains(one); })) continue;
    seen.insert(sources.begin(), sources.end());
    index->tensors.push_back(std::move(*values));
  }
  for (tensor const* entry : input.tensors) {
    if (seen.contains(entry) || live.rules().ignores(entry->name)) continue;
    index->tensors.push_back(*entry);
    opaque.insert(entry->name);
  }
  sort_tensors(*index);
  return {input.path, index, index, {index}, all_tensors(*index)};
}

std::optional<adapters::lora_module> module_finder::operator()(tensor_pair const& pair) const {
  auto const is_usable = [](tensor const* side) {
    return is_fractional(side->type) && side->is_understood() && side->count() != 0;
  };
  std::string const& name = pair.b->name;
  shape const& dims = pair.b->dims;
  if (dims.size() < 2 || !is_usable(pair.a) || !is_usable(pair.b)) return std::nullopt;
  if (live != nullptr && live->rules().is_live(name)) return module_by_loader(*live, name, dims);
  std::optional<adapters::base_module> const place = adapters::module_of(name, in_pipeline);
  if (!place || place->leaf != "weight") return std::nullopt;
  adapters::lora_module module{.path = place->path, .factors = {}, .kernel = {dims.begin() + 2, dims.end()}};
  module.is_embedding = module.kernel.empty() && is_embedding(module.path);
  module.is_transposed = module.is_embedding || (is_gpt2 && is_conv1d(module.path));
  if (module.is_embedding && wanted != adapters::dialect::peft) return std::nullopt;
  return module;
}

}  // namespace gpudiff
