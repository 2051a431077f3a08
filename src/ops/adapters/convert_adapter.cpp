#include <utility>

#include "adapters/update.hpp"
#include "core/parallel.hpp"
#include "ops/adapters/adapter_draft.hpp"
#include "ops/adapters/adapter_ops.hpp"
#include "ops/adapters/baked_model.hpp"

namespace gpudiff {
namespace {

using adapters::dialect;

std::pair<adapters::lora_module, adapters::approximation> convert_module(op_context& context,
                                                                         adapters::module_update const& source) {
  kernels::backend const& host = context.runner().host();
  tensor const& last = source.first.core != nullptr ? *source.first.core : *source.first.down;
  adapters::lora_module module{source.path,          {},
                               source.scale,         {last.dims.begin() + 2, last.dims.end()},
                               source.is_transposed, source.is_embedding};
  if (source.magnitude != nullptr) module.magnitudes = adapters::load_matrix(*source.magnitude).values;
  module.magnitudes_are_of_columns =
      source.magnitude != nullptr && (source.magnitude_is_of_inputs || source.is_transposed);
  adapters::low_rank factors = adapters::load_factors(host, source);
  double const whole = source.scale * source.scale *
                       adapters::inner_product(factors.up.view(), factors.down, factors.up.view(), factors.down);
  adapters::rank_rule const rule = rank_rule_of(context.task());
  if (rule.most >= factors.down.rows && !rule.energy)
    return {std::move(module), adapters::approximation{std::move(factors), whole, whole}};
  factors.up.scale(std::exchange(module.scale, 1));
  return {std::move(module), adapters::truncate(adapters::order_factors(factors), whole, rule)};
}

}  // namespace

report convert_adapter(op_context& context) {
  job const& task = context.task();
  std::vector<model> const inputs = context.open_inputs();
  std::optional<adapters::adapter> const given = adapter_in(context, inputs[0]);
  if (!given || (given->modules.empty() && given->problems.empty()))
    fail(errc::refused, "{}: this is no adapter, which --dialect, --rank and --energy are for", inputs[0].path);
  require_usable(context, *given, inputs[0].path);
  given->require_self_contained(inputs[0].path);
  for (adapters::module_update const& module : given->modules) {
    if (module.kind == adapters::update_kind::lora &&
        (!module.magnitude_is_of_inputs || module.first.up->dims.size() == 2))
      continue;
    fail(errc::unsupported,
         "{}: module '{}' is {}, which cannot be converted; apply it, and extract a LoRA with delta --rank",
         inputs[0].path, module.path.shown(), module.magnitude_is_of_inputs ? "DoRA by inputs" : name_of(module.kind));
  }
  dialect const wanted = dialect_for(task, given->dialect);
  std::optional<model> const base =
      task.option("base").is_null() ? std::nullopt : std::optional{context.open_option("base")};
  std::vector<std::pair<adapters::lora_module, adapters::approximation>> modules(given->modules.size());
  parallel_for(modules.size(), context.runner().threads(),
               [&](std::size_t i) { modules[i] = convert_module(context, given->modules[i]); });
  adapter_draft draft;
  for (auto& [module, found] : modules) draft.add(std::move(module), std::move(found));
  output_request request{.metadata = without_own_hashes(inputs[0].index->metadata)};
  for (char const* key : {"lora_adapter_metadata", "ss_network_dim", "ss_network_alpha"}) request.metadata->erase(key);
  std::vector<std::string> left_out;
  for (auto const& [name, values, is_shared] : given->replacements) {
    if (wanted == dialect::peft) {
      request.tensors.push_back(copy_of(*values));
    } else {
      left_out.push_back(name);
    }
  }
  if (!left_out.empty())
    context.refuse(guard::removal,
                   formatted("{}: only PEFT can hold its whole tensors, such as {}", inputs[0].path, left_out[0]),
                   "give {} to leave them out");
  for (settings_file const& file : inputs[0].index->settings) draft.keep_settings(file.content);
  std::optional<live_model> const live =
      base ? live_model::of(*base->index, base->index->settings_in("config.json")) : std::nullopt;
  report result =
      draft.write(context, inputs, wanted, base ? base->index.get() : nullptr, live ? &*live : nullptr,
                  task.type_option("dtype").value_or(given->modules[0].first.down->type), std::move(request));
  add_names(result, "left_out", left_out, "Left out");
  return result;
}

}  // namespace gpudiff
