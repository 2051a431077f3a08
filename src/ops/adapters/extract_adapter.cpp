#include <algorithm>

#include "adapters/placement.hpp"
#include "core/text.hpp"
#include "engine/measures/difference.hpp"
#include "models/pair_models.hpp"
#include "ops/adapters/adapter_draft.hpp"
#include "ops/adapters/adapter_ops.hpp"

namespace gpudiff {
namespace {

using adapters::dialect;

/// None for a tensor that no LoRA of this dialect can change.
std::optional<adapters::lora_module> module_for(tensor_pair const& pair, bool in_pipeline, bool is_gpt2,
                                                dialect wanted) {
  std::optional<adapters::base_module> const place = adapters::module_of(pair.b->name, in_pipeline);
  auto const is_usable = [](tensor const* side) {
    return is_fractional(side->type) && side->is_understood() && side->count() != 0;
  };
  if (!place || place->leaf != "weight" || pair.b->dims.size() < 2 || !is_usable(pair.a) || !is_usable(pair.b))
    return std::nullopt;
  adapters::lora_module module{
      .path = place->path, .factors = {}, .kernel = {pair.b->dims.begin() + 2, pair.b->dims.end()}};
  module.is_embedding = module.kernel.empty() && is_embedding(module.path);
  module.is_transposed = module.is_embedding || (is_gpt2 && is_conv1d(module.path));
  if (module.is_embedding && wanted != dialect::peft) return std::nullopt;
  return module;
}

/// Those that changed, and the squared norm of their changes.
std::pair<std::vector<std::string>, double> changes_in(engine& runner, std::vector<tensor_pair> const& pairs) {
  std::deque<difference_measure> measures;
  for (tensor_pair const& pair : pairs) measures.emplace_back(*pair.a, *pair.b);
  runner.scan(plan_of(measures));
  std::pair<std::vector<std::string>, double> changes;
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    if (measures[i].found.sums.changed != 0) changes.first.push_back(pairs[i].b->name);
    changes.second += is_fractional(pairs[i].b->type) ? measures[i].found.sums.sum_dd : 0;
  }
  return changes;
}

}  // namespace

report extract_adapter(op_context& context) {
  job const& task = context.task();
  std::vector<model> const inputs = context.open_inputs(selection::all_inputs, view::decoded);
  pairing const aligned = pair_models(inputs[0], inputs[1], {pairing_depth::ties});
  dialect const wanted = dialect_for(task, task.writes_folder() ? dialect::peft : dialect::kohya);
  bool const is_gpt2 = std::ranges::any_of(inputs[1].tensors, [](tensor const* entry) {
    return entry->name.ends_with(".c_attn.weight") && entry->dims.size() == 2 && entry->dims[1] == 3 * entry->dims[0];
  });
  bool const in_pipeline = adapters::is_pipeline(*inputs[1].index);
  std::vector<std::string> left_out = names_of(aligned.only_in_b);
  std::vector<tensor_pair> matrices;
  std::vector<tensor_pair> others;
  std::vector<adapters::lora_module> modules;
  for (tensor_pair const& pair : aligned.pairs) {
    if (!pair.same_shape() || !is_decodable(pair.a->type) || !is_decodable(pair.b->type)) {
      left_out.push_back(pair.b->name);
    } else if (auto module = module_for(pair, in_pipeline, is_gpt2, wanted)) {
      matrices.push_back(pair);
      modules.push_back(std::move(*module));
    } else {
      others.push_back(pair);
    }
  }
  std::vector<adapters::approximation> found = adapters::extract(context.runner(), matrices, rank_rule_of(task));
  adapter_draft draft;
  for (std::size_t i = 0; i < found.size(); ++i) {
    adapters::low_rank& factors = found[i].factors;
    if (modules[i].is_transposed) factors = transposed(factors);
    if (found[i].whole > 0) draft.add(std::move(modules[i]), std::move(found[i]));
  }
  if (draft.empty())
    fail(errc::refused, "{}: no weight matrix differs from that of {}, so there is no LoRA to make", inputs[1].path,
         inputs[0].path);
  auto const [changed, squares] = changes_in(context.runner(), others);
  left_out.insert(left_out.end(), changed.begin(), changed.end());
  sort_naturally(left_out);
  double const share_left_out = squares / (squares + draft.whole());
  if (!left_out.empty()) {
    context.warn(formatted("{}: a LoRA cannot hold what is new or changed in {}; `gpudiff delta` without --rank can",
                           inputs[1].path, join_some(left_out)));
  }
  report result = draft.write(context, inputs, wanted, inputs[1].index.get(),
                              task.type_option("dtype").value_or(dtype::f32), {.metadata = object{}});
  result.data.add("left_out_energy", share_left_out);
  if (squares > 0)
    result.notes.push_back(formatted("The tensors that were left out have {} of the whole change's squared norm.",
                                     cell_text(share_left_out, cell_style::percent)));
  add_names(result, "left_out", left_out, "Left out");
  add_names(result, "removed", names_of(aligned.only_in_a), "Only in the base model");
  return result;
}

}  // namespace gpudiff
