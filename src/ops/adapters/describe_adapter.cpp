#include <algorithm>
#include <set>

#include "core/hash.hpp"
#include "core/text.hpp"
#include "formats/fingerprint/read.hpp"
#include "ops/adapters/adapter_ops.hpp"
#include "ops/adapters/baked_model.hpp"

namespace gpudiff {
namespace {

value family_of_base(adapters::adapter const& updates) {
  std::set<std::string> names;
  bool has_second_encoder = false;
  for (adapters::module_update const& module : updates.modules) {
    has_second_encoder = has_second_encoder || module.path.component == "text_encoder_2";
    for (adapters::piece const& part : pieces_of(module.path, module.rows))
      names.insert(adapters::flattened(part.path.name));
  }
  for (auto const& [family, patterns] : adapters::tables()["families"].members()) {
    std::vector<std::string> const globs = patterns.texts();
    if (std::ranges::any_of(names, [&](std::string const& name) { return any_glob_matches(globs, name); }))
      return family == "sd" && has_second_encoder ? "sdxl" : family;
  }
  return {};
}

/// As `target_modules` would name it: `q_proj`, or `to_out.0`.
std::string target_of(adapters::module_path const& path) {
  std::string const name = path.is_flat ? adapters::with_dots(path.name).value_or(path.name) : path.name;
  std::vector<std::string> const parts = split(name, '.');
  if (parts.size() == 1) return replace_numbers(name, "N");
  return is_number(parts.back()) ? parts[parts.size() - 2] + "." + parts.back() : parts.back();
}

}  // namespace

value describe_adapter(op_context& context, model const& input) {
  std::optional<adapters::adapter> const found = adapter_in(context, input);
  if (!found) return {};
  std::set<std::string> kinds;
  std::set<std::uint64_t> ranks;
  std::set<double> alphas;
  std::set<std::string> targets;
  for (adapters::module_update const& module : found->modules) {
    for (adapters::piece const& part : pieces_of(module.path, module.rows)) targets.insert(target_of(part.path));
    if (module.kind == adapters::update_kind::difference) continue;
    kinds.emplace(module.magnitude != nullptr && module.kind == adapters::update_kind::lora ? "dora"
                                                                                            : name_of(module.kind));
    if (module.rank == 0) continue;
    ranks.insert(module.rank);
    alphas.insert(module.alpha);
  }
  if (!found->problems.empty()) context.warn(formatted("{}: {}", input.path, found->problems[0]));
  return object{{"dialect", name_of(found->dialect)},
                {"kind", kinds.empty() ? value{} : value{join({kinds.begin(), kinds.end()}, "+")}},
                {"modules", found->modules.size()},
                {"ranks", array(ranks.begin(), ranks.end())},
                {"alphas", array(alphas.begin(), alphas.end())},
                {"targets", array(targets.begin(), targets.end())},
                {"family", family_of_base(*found)},
                {"base", input.index->settings_in("adapter_config.json")["base_model_name_or_path"]},
                {"problems", found->problems}};
}

std::string scaling_of(checkpoint const& index, std::span<tensor const* const> tensors) {
  std::optional<adapters::adapter> const found = adapters::read_adapter(index, tensors);
  if (!found) return {};
  std::string scales;
  // The config also scales what is not among the modules.
  if (found->settings->has_parameters() || !found->tokens.empty() || !found->problems.empty())
    scales = found->settings->scaling();
  for (adapters::module_update const& module : found->modules)
    scales += formatted("{} {};", module.scale, module.is_transposed);
  return "s1:" + hex_hash(scales);
}

std::string whole_scaling_of(model const& input) {
  if (input.stored->format == file_format::fingerprint) return recorded_scaling(*input.stored);
  return scaling_of(*input.index, all_tensors(*input.index));
}

}  // namespace gpudiff
