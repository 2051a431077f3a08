#include "adapters/placement.hpp"

#include <algorithm>
#include <set>

#include "core/error.hpp"

namespace gpudiff::adapters {
namespace {

struct base_piece {
  tensor const* entry;
  piece part;
};
using piece_index = std::multimap<std::string, base_piece>;

/// Adds the placements of one piece of a module, and returns whether there were any.
bool place_piece(module_update const& module, piece const& part, piece_index const& known, placed_adapter& placed) {
  auto const [first, last] = known.equal_range(part.key() + module.leaf);
  std::uint64_t covered = 0;
  // Equal names win, as where a file holds both `params.` and `params_ema.`.
  auto const is_namesake = [&](auto const& one) {
    return flattened(one.second.part.path.name) == flattened(part.path.name);
  };
  auto const namesake = std::find_if(first, last, is_namesake);
  for (auto next = first; next != last; ++next) {
    auto const& [entry, theirs] = next->second;
    if (namesake != last && !is_namesake(*next)) continue;
    tensor const* const chosen = (namesake != last ? namesake : first)->second.entry;
    if (entry != chosen)
      fail(errc::refused, "module '{}' fits both '{}' and '{}'", module.path.shown(), chosen->name, entry->name);
    std::optional<overlap> const shared = overlap_of(part, theirs);
    if (!shared) continue;
    bool const is_halved = theirs.rows * 2 == entry->dims[0] || part.rows * 2 == module.rows;
    bool const needs_all_rows = module.magnitude != nullptr && (module.magnitude_is_of_inputs || module.is_transposed);
    if (entry->count() / entry->dims[0] != module.columns || !is_fractional(entry->type) ||
        (theirs.rows != part.rows && !is_halved) ||
        (needs_all_rows && (shared->rows != module.rows || shared->rows != entry->dims[0]))) {
      fail(errc::refused, "module '{}' is {} by {}, which does not fit '{}', {} {}", module.path.shown(), module.rows,
           module.columns, entry->name, entry->type_name(), shape_text(entry->dims));
    }
    placed.by_tensor[entry].push_back({&module, shared->first_in_a, shared->first_in_b, shared->rows});
    covered += shared->rows;
  }
  if (first != last && covered != part.rows)
    fail(errc::refused, "module '{}' has more rows than '{}'", module.path.shown(), first->second.entry->name);
  return covered != 0;
}

}  // namespace

std::optional<base_module> module_of(std::string const& tensor_name, bool in_pipeline) {
  for (std::string const leaf : {"weight", "bias"}) {
    if (!tensor_name.ends_with("." + leaf) && !tensor_name.ends_with(".in_proj_" + leaf)) continue;
    return base_module{split_component(tensor_name.substr(0, tensor_name.size() - leaf.size() - 1), false, in_pipeline),
                       leaf};
  }
  return std::nullopt;
}

bool is_pipeline(checkpoint const& index) {
  auto const is_of_pipeline = [](tensor const& entry) {
    return entry.name.starts_with("unet.") || entry.name.starts_with("vae.");
  };
  return std::ranges::any_of(index.settings, [](settings_file const& file) { return !file.prefix.empty(); }) ||
         std::ranges::any_of(index.tensors, is_of_pipeline);
}

bool has_transposed_layers(checkpoint const& index) {
  return std::ranges::any_of(index.tensors, [](tensor const& entry) {
    return entry.name.ends_with(".c_attn.weight") && entry.dims.size() == 2 && entry.dims[1] == 3 * entry.dims[0];
  });
}

placed_adapter place_adapter(adapter const& updates, checkpoint const& base) {
  if (updates.modules.empty()) return {};
  piece_index known;
  std::set<std::string> components;
  bool const in_pipeline = is_pipeline(base);
  for (tensor const& entry : base.tensors) {
    std::optional<base_module> const module = module_of(entry.name, in_pipeline);
    if (!module || entry.dims.empty() || entry.count() == 0) continue;
    components.insert(module->path.component);
    for (piece const& part : pieces_of(module->path, entry.dims[0]))
      known.emplace(part.key() + module->leaf, base_piece{&entry, part});
  }
  // A text encoder by itself does not say which part it is.
  bool const is_lone_part =
      components == std::set<std::string>{""} && std::ranges::all_of(updates.modules, [&](module_update const& one) {
        return one.path.component == updates.modules[0].path.component;
      });
  placed_adapter placed;
  for (module_update const& module : updates.modules) {
    bool is_placed = true;
    for (piece part : pieces_of(module.path, module.rows)) {
      if (is_lone_part) part.path.component.clear();
      is_placed = place_piece(module, part, known, placed) && is_placed;
    }
    if (!is_placed) placed.missing.push_back(module.path.shown());
  }
  return placed;
}

}  // namespace gpudiff::adapters
