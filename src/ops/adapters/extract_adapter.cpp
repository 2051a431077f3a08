#include <algorithm>

#include <set>
#include "adapters/live_names.hpp"
#include "adapters/placement.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "engine/measures/difference.hpp"
#include "models/pair_models.hpp"
#include "models/views.hpp"
#include "ops/adapters/adapter_draft.hpp"
#include "ops/adapters/adapter_ops.hpp"
#include "ops/adapters/lora_targets.hpp"

namespace gpudiff {
namespace {

using adapters::dialect;

/// The matrices to approximate, and the modules that they become.
struct extraction {
  std::vector<adapters::lora_module> modules;
  /// One for each module, or for each of its experts.
  std::vector<tensor_pair> matrices;
  std::deque<tensor> experts;

  void add(adapters::lora_module module, tensor_pair const& pair) {
    bool const is_stack = module.is_parameter && pair.a->dims.size() == 3;
    for (std::uint64_t i = 0; is_stack && i < module.experts; ++i) {
      shape const dims{pair.a->dims[1], pair.a->dims[2]};
      tensor const* const before = &experts.emplace_back(piece_of(*pair.a, dims, i));
      matrices.push_back({before, &experts.emplace_back(piece_of(*pair.b, dims, i))});
    }
    if (!is_stack) matrices.push_back(pair);
    modules.push_back(std::move(module));
  }

  /// Leaves out the modules that did not change.
  adapter_draft draft_of(std::vector<adapters::approximation> found, live_model const* live) {
    adapter_draft draft;
    auto next = found.begin();
    for (adapters::lora_module& module : modules) {
      adapters::approximation whole;
      std::vector<adapters::low_rank> parts;
      for (std::uint64_t i = 0; i < module.experts; ++i, ++next) {
        whole.whole += next->whole;
        whole.kept += next->kept;
        parts.push_back(std::move(next->factors));
      }
      if (!(whole.whole > 0)) continue;
      if (live != nullptr &&
          live->rules().is_tied_by_pattern(module.path.name + (module.is_parameter ? "" : ".weight")))
        fail(errc::unsupported,
             "'{}' changed, and is tied to layers whose names only the model's code knows; leave it out with --exclude",
             module.path.name);
      whole.factors = adapters::stacked_factors(parts, module.is_transposed);
      draft.add(std::move(module), std::move(whole));
    }
    return draft;
  }
};

/// The squared norm of the change in each that changed, by name. That of integers counts as zero.
std::map<std::string, double> changes_in(engine& runner, std::vector<tensor_pair> const& pairs) {
  std::deque<difference_measure> measures;
  for (tensor_pair const& pair : pairs) measures.emplace_back(*pair.a, *pair.b);
  runner.scan(plan_of(measures));
  std::map<std::string, double> changes;
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    kernels::pair_partial const& sums = measures[i].found.sums;
    if (sums.changed != 0) changes[pairs[i].b->name] = is_fractional(pairs[i].b->type) ? sums.sum_dd : 0;
  }
  return changes;
}

/// PEFT adds the LoRA of a tied matrix once for each layer when it merges, and to one layer alone before that. So only
/// whole copies are right both ways. Takes such layers' tensors out of `changed`, and returns their names.
std::vector<std::string> keep_tied_whole(std::map<std::string, double>& changed, model const& tuned,
                                         live_model const& live, adapter_draft& draft, output_request& request) {
  std::vector<std::string> modules;
  for (auto const& [name, squares] : changed) {
    if (live.is_tied(name) && name.ends_with(".weight") && tuned.index->find(name)->dims.size() > 1)
      modules.push_back(name.substr(0, name.rfind('.')));
  }
  std::vector<std::string> whole;
  for (tensor const* entry : tuned.tensors) {
    if (!contains(modules, entry->name.substr(0, entry->name.rfind('.')))) continue;
    whole.push_back(entry->name);
    request.tensors.push_back(cast_of(*entry, is_coded(*entry) ? dtype::f32 : entry->type));
    request.tensors.back().header.name.insert(0, "base_model.model.");
  }
  for (std::string const& name : whole) changed.erase(name);
  if (!modules.empty()) draft.keep_settings(object{{"peft_type", "LORA"}, {"modules_to_save", modules}});
  return whole;
}

/// PEFT knows a model by its live names, and the other dialects' loaders by the stored ones. A file without a config is
/// taken to load as the other input does.
std::array<std::optional<live_model>, 2> live_views_of(std::vector<model> const& inputs, dialect wanted) {
  std::array<std::optional<live_model>, 2> views;
  for (std::size_t i = 0; i < 2 && wanted == dialect::peft; ++i) {
    value const& own = inputs[i].index->settings_in("config.json");
    value const& config = own.is_null() ? inputs[1 - i].index->settings_in("config.json") : own;
    views[i] = live_model::of(*inputs[i].index, config);
    if (!views[i] && loader::renames_type(config) && inputs[i].index->format != file_format::gguf)
      fail(errc::unsupported, "{}: transformers renames the layers of a '{}', and gpudiff does not know into what",
           inputs[i].path, config["model_type"].text());
  }
  return views;
}

}  // namespace

report extract_adapter(op_context& context) {
  job const& task = context.task();
  std::vector<model> const inputs = context.open_inputs(selection::all_inputs, view::decoded);
  for (model const& input : inputs) require_decoded(context, input);
  dialect const wanted = dialect_for(task, task.writes_folder() ? dialect::peft : dialect::kohya);
  std::array const live = live_views_of(inputs, wanted);
  live_model const* const loaded = live[0] && live[1] ? &*live[1] : nullptr;
  std::set<std::string> opaque;
  std::vector<model> sides = inputs;
  for (std::size_t i = 0; i < 2 && loaded != nullptr; ++i) sides[i] = as_loaded(inputs[i], live[i].value(), opaque);
  pairing const aligned = pair_models(sides[0], sides[1], {pairing_depth::ties});
  module_finder const module_for{wanted, loaded == nullptr && adapters::is_pipeline(*inputs[1].index),
                                 adapters::has_transposed_layers(*inputs[1].index), loaded};
  std::vector<std::string> left_out = names_of(aligned.only_in_b);
  std::vector<tensor_pair> others;
  extraction work;
  for (tensor_pair const& pair : aligned.pairs) {
    if (!pair.same_shape() || !is_decodable(pair.a->type) || !is_decodable(pair.b->type)) {
      left_out.push_back(pair.b->name);
    } else if (auto module = opaque.contains(pair.b->name) ? std::nullopt : module_for(pair)) {
      work.add(std::move(*module), pair);
    } else {
      others.push_back(pair);
    }
  }
  adapter_draft draft = with_context(inputs[1].path, [&] {
    return work.draft_of(adapters::extract(context.runner(), work.matrices, rank_rule_of(task)), loaded);
  });
  std::map<std::string, double> changed = changes_in(context.runner(), others);
  double squares = 0;
  output_request request{.metadata = object{}};
  std::vector<std::string> const whole = loaded != nullptr && task.writes_folder()
                                             ? keep_tied_whole(changed, sides[1], *loaded, draft, request)
                                             : std::vector<std::string>{};
  for (auto const& [name, own_squares] : changed) {
    if (opaque.contains(name) && sides[1].index->find(name)->dims.size() > 1) {
      context.refuse(guard::removal,
                     formatted("{}: '{}' changed, and gpudiff cannot tell which layer PEFT would know it as",
                               inputs[1].path, name),
                     "give {} to leave it out");
    }
    left_out.push_back(name);
    squares += own_squares;
  }
  if (draft.empty())
    fail(errc::refused, "{}: no weight matrix {}differs from that of {}, so there is no LoRA to make", inputs[1].path,
         changed.empty() && whole.empty() ? "" : "that a LoRA can hold ", inputs[0].path);
  sort_naturally(left_out);
  double const share_left_out = squares / (squares + draft.whole());
  if (!left_out.empty()) {
    context.warn(formatted("{}: a LoRA cannot hold what is new or changed in {}; `gpudiff delta` without --rank can",
                           inputs[1].path, join_some(left_out)));
  }
  report result = draft.write(context, inputs, wanted, inputs[1].index.get(), loaded,
                              task.type_option("dtype").value_or(dtype::f32), std::move(request));
  result.data.add("left_out_energy", share_left_out);
  if (squares > 0)
    result.notes.push_back(formatted("The tensors that were left out have {} of the whole change's squared norm.",
                                     cell_text(share_left_out, cell_style::percent)));
  add_names(result, "left_out", left_out, "Left out");
  add_names(result, "whole", whole, "Tied, and so stored whole");
  add_names(result, "removed", names_of(aligned.only_in_a), "Only in the base model");
  return result;
}

}  // namespace gpudiff
