#include <algorithm>
#include <utility>

#include "adapters/extract.hpp"
#include "adapters/update.hpp"
#include "adapters/write.hpp"
#include "align/alignment.hpp"
#include "core/json_write.hpp"
#include "core/parallel.hpp"
#include "core/text.hpp"
#include "ops/adapters/adapter_ops.hpp"
#include "ops/adapters/baked_model.hpp"
#include "ops/framework/writing.hpp"

namespace gpudiff {
namespace {

using adapters::dialect;

adapters::rank_rule rank_rule_of(job const& task) {
  return {task.option("rank").if_count().value_or(UINT32_MAX), task.option("energy").if_number()};
}

/// The modules of a new adapter, and how much of each it keeps.
class adapter_draft {
 public:
  void add(adapters::lora_module module, adapters::approximation found) {
    rows_.push_back({module.path.shown(), found.factors.down.rows, found.whole > 0 ? found.kept / found.whole : 1});
    kept_ += found.kept;
    whole_ += found.whole;
    module.factors = std::move(found.factors);
    modules_.push_back(std::move(module));
  }

  /// What a PEFT config says besides the modules.
  void keep_settings(value const& config) {
    for (char const* key :
         {"base_model_name_or_path", "revision", "task_type", "modules_to_save", "bias", "lora_dropout"}) {
      if (!config["peft_type"].is_null() && !config[key].is_null()) settings_.set(key, config[key]);
    }
  }

  [[nodiscard]] bool empty() const { return modules_.empty(); }
  [[nodiscard]] double whole() const { return whole_; }

  report write(op_context& context, std::vector<model> const& inputs, dialect wanted, checkpoint const* base,
               dtype type, output_request request) {
    job const& task = context.task();
    adapters::written_adapter const written = with_context(inputs.back().path, [&] {
      return adapters::write_adapter(std::move(modules_), {wanted, task.writes_folder(), base});
    });
    for (tensor const& entry : written.tensors) request.tensors.push_back(cast_of(entry, type_after_cast(entry, type)));
    request.extra_metadata = written.metadata;
    request.beside = companions{.lone_file = wanted != dialect::peft ? "pytorch_lora_weights.safetensors" : ""};
    for (auto const& [key, content] : written.config) settings_.set(key, content);
    if (wanted == dialect::peft)
      request.beside->files = {side_file_of("adapter_config.json", to_indented_json(settings_))};
    report result = write_output(context, inputs, std::move(request));
    array described;
    for (array const& row : rows_)
      described.emplace_back(object{{"name", row[0]}, {"rank", row[1]}, {"energy", row[2]}});
    double const energy = whole_ > 0 ? kept_ / whole_ : 1;
    result.data.add("dialect", name_of(wanted));
    result.data.add("energy", energy);
    result.data.add("modules", std::move(described));
    result.notes.insert(result.notes.begin(),
                        formatted("A {} LoRA of {}, with {} of their squared norm.", name_of(wanted),
                                  counted(rows_.size(), "module"), cell_text(energy, cell_style::percent)));
    std::stable_sort(rows_.begin(), rows_.end(),
                     [](array const& a, array const& b) { return a[2].if_number() < b[2].if_number(); });
    result.tables.insert(
        result.tables.begin(),
        table_of_rows("Modules, the least well kept first",
                      {{"module"}, {"rank", cell_style::count}, {"energy", cell_style::percent}}, rows_));
    return result;
  }

 private:
  std::vector<adapters::lora_module> modules_;
  std::vector<array> rows_;
  object settings_;
  double kept_ = 0;
  double whole_ = 0;
};

dialect dialect_for(job const& task, dialect otherwise) {
  return enum_named<dialect>(task.option("dialect").text()).value_or(otherwise);
}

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
  module.is_embedding =
      module.kernel.empty() && any_glob_matches(adapters::tables()["embeddings"].texts(), module.path.name);
  module.is_transposed =
      module.is_embedding ||
      (is_gpt2 && any_glob_matches({"*.c_attn", "*.c_proj", "*.c_fc", "*.q_attn"}, module.path.name));
  if (module.is_embedding && wanted != dialect::peft) return std::nullopt;
  return module;
}

/// Those that changed, and the squared norm of their changes.
std::pair<std::vector<std::string>, double> changes_in(engine& runner, std::vector<tensor_pair> const& pairs) {
  std::vector<kernels::pair_partial> sums(pairs.size());
  scan_plan plan;
  for (tensor_pair const& pair : pairs)
    plan.items.push_back({.inputs = {pair.a, pair.b}, .wanted = {.pair_sums = true}});
  plan.deliver = [&](std::size_t i, scan_result const& found) { sums[i] = found.pairs[0]; };
  runner.scan(plan);
  std::pair<std::vector<std::string>, double> changes;
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    if (sums[i].changed != 0) changes.first.push_back(pairs[i].b->name);
    changes.second += is_fractional(pairs[i].b->type) ? sums[i].sum_dd : 0;
  }
  return changes;
}

std::pair<adapters::lora_module, adapters::approximation> converted(op_context& context,
                                                                    adapters::module_update const& source) {
  kernels::backend const& host = context.runner().host();
  tensor const& last = source.first.core != nullptr ? *source.first.core : *source.first.down;
  adapters::lora_module module{source.path,          {},
                               source.scale,         {last.dims.begin() + 2, last.dims.end()},
                               source.is_transposed, source.is_embedding};
  if (source.magnitude != nullptr) module.magnitudes = adapters::load_matrix(host, *source.magnitude).values;
  adapters::low_rank factors = adapters::load_factors(host, source);
  double const whole = source.scale * source.scale *
                       adapters::inner_product(factors.up.view(), factors.down, factors.up.view(), factors.down);
  adapters::rank_rule const rule = rank_rule_of(context.task());
  if (rule.most >= factors.down.rows && !rule.energy) return {std::move(module), {std::move(factors), whole, whole}};
  factors.up.scale(std::exchange(module.scale, 1));
  return {std::move(module), adapters::truncate(adapters::order_factors(factors), whole, rule)};
}

}  // namespace

std::vector<option_spec> adapter_output_options() {
  using enum option_kind;
  constexpr auto dialects = names_of_enum(dialect{});
  return {{.name = "rank", .kind = positive_count, .placeholder = "R", .help = "write a LoRA of at most this rank"},
          {.name = "energy",
           .kind = amount,
           .placeholder = "E",
           .help = "give each module the lowest rank that keeps this share of its squared norm"},
          {.name = "dialect",
           .kind = choice,
           .placeholder = "D",
           .help = "of that LoRA: peft, kohya or diffusers",
           .choices = {dialects.begin(), dialects.end()}}};
}

bool writes_adapter(job const& task) {
  return !task.option("rank").is_null() || !task.option("energy").is_null() || !task.option("dialect").is_null();
}

void check_adapter_output_options(job const& task) {
  if (double const energy = task.option("energy").if_number().value_or(1); energy == 0 || energy > 1)
    fail(errc::usage, "--energy is a share of the squared norm: above 0, and at most 1");
}

report extract_adapter(op_context& context) {
  job const& task = context.task();
  std::vector<model> const inputs = context.open_inputs(selection::all_inputs, view::decoded);
  alignment const aligned =
      align({*inputs[0].index, inputs[0].tensors}, {*inputs[1].index, inputs[1].tensors}, alignment_depth::names);
  dialect const wanted = dialect_for(task, task.writes_folder() ? dialect::peft : dialect::kohya);
  bool const is_gpt2 = std::ranges::any_of(inputs[1].tensors, [](tensor const* entry) {
    return entry->name.ends_with(".c_attn.weight") && entry->dims.size() == 2 && entry->dims[1] == 3 * entry->dims[0];
  });
  std::vector<std::string> left_out = names_of(aligned.names.only_in_b);
  std::vector<tensor_pair> matrices;
  std::vector<tensor_pair> others;
  std::vector<adapters::lora_module> modules;
  for (tensor_pair const& pair : aligned.names.pairs) {
    if (!pair.same_shape() || !is_decodable(pair.a->type) || !is_decodable(pair.b->type)) {
      left_out.push_back(pair.b->name);
    } else if (auto module = module_for(pair, adapters::is_pipeline(*inputs[1].index), is_gpt2, wanted)) {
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
    if (modules[i].is_transposed)
      factors = {adapters::transpose(factors.down.view()), adapters::transpose(factors.up.view())};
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
  add_names(result, "removed", names_of(aligned.names.only_in_a), "Only in the base model");
  return result;
}

report convert_adapter(op_context& context) {
  job const& task = context.task();
  std::vector<model> const inputs = context.open_inputs();
  std::optional<adapters::adapter> const given = adapter_in(context, inputs[0]);
  if (!given || (given->modules.empty() && given->problems.empty()))
    fail(errc::refused, "{}: this is no adapter, which --dialect, --rank and --energy are for", inputs[0].path);
  given->require_understood(inputs[0].path);
  for (adapters::module_update const& module : given->modules) {
    if (module.kind == adapters::update_kind::lora && !module.magnitude_is_of_inputs) continue;
    fail(errc::unsupported,
         "{}: module '{}' is {}, which cannot be converted; apply it, and extract a LoRA with delta --rank",
         inputs[0].path, module.path.shown(), module.magnitude_is_of_inputs ? "DoRA by inputs" : name_of(module.kind));
  }
  dialect const wanted = dialect_for(task, given->dialect);
  std::optional<model> const base =
      task.option("base").is_null() ? std::nullopt : std::optional{context.open_further(task.option("base").text())};
  std::vector<std::pair<adapters::lora_module, adapters::approximation>> modules(given->modules.size());
  parallel_for(modules.size(), context.runner().threads(),
               [&](std::size_t i) { modules[i] = converted(context, given->modules[i]); });
  adapter_draft draft;
  for (auto& [module, found] : modules) draft.add(std::move(module), std::move(found));
  output_request request{.metadata = without_own_hashes(inputs[0].index->metadata)};
  for (char const* key : {"lora_adapter_metadata", "ss_network_dim", "ss_network_alpha"}) request.metadata->erase(key);
  std::vector<std::string> left_out;
  for (auto const& [name, values] : given->replacements) {
    wanted == dialect::peft ? request.tensors.push_back(copy_of(*values)) : left_out.push_back(name);
  }
  if (!left_out.empty())
    context.guard(formatted("{}: only PEFT can hold its whole tensors, such as {}", inputs[0].path, left_out[0]),
                  "give --force to leave them out");
  for (settings_file const& file : inputs[0].index->settings) draft.keep_settings(file.content);
  report result =
      draft.write(context, inputs, wanted, base ? base->index.get() : nullptr,
                  task.type_option("dtype").value_or(given->modules[0].first.down->type), std::move(request));
  add_names(result, "left_out", left_out, "Left out");
  return result;
}

}  // namespace gpudiff
