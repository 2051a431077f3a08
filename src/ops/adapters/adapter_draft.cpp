#include "ops/adapters/adapter_draft.hpp"

#include <algorithm>

#include "core/json.hpp"
#include "ops/adapters/adapter_ops.hpp"

namespace gpudiff {

using adapters::dialect;

std::vector<option_spec> adapter_output_options() {
  using enum option_kind;
  constexpr auto dialects = names_of_enum(dialect{});
  return {{"rank", positive_count, "R", "write a LoRA of at most this rank"},
          {"energy", amount, "E", "give each module the lowest rank that keeps this share of its squared norm"},
          {.name = "dialect",
           .kind = choice,
           .placeholder = "D",
           .help = "of that LoRA: peft, kohya or diffusers",
           .choices = {dialects.begin(), dialects.end() - 1}}};
}

bool writes_adapter(job const& task) {
  return !task.option("rank").is_null() || !task.option("energy").is_null() || !task.option("dialect").is_null();
}

void check_adapter_output_options(job const& task) {
  if (double const energy = task.option("energy").if_number().value_or(1); energy == 0 || energy > 1)
    fail(errc::usage, "--energy is a share of the squared norm: above 0, and at most 1");
}

adapters::rank_rule rank_rule_of(job const& task) {
  return {task.option("rank").if_count().value_or(UINT32_MAX), task.option("energy").if_number()};
}

dialect dialect_for(job const& task, dialect otherwise) {
  return enum_named<dialect>(task.option("dialect").text())
      .value_or(otherwise == dialect::mlx ? dialect::peft : otherwise);
}

void adapter_draft::add(adapters::lora_module module, adapters::approximation found) {
  rows_.push_back(
      {module.path.shown(), found.factors.down.rows / module.experts, found.whole > 0 ? found.kept / found.whole : 1});
  kept_ += found.kept;
  whole_ += found.whole;
  module.factors = std::move(found.factors);
  modules_.push_back(std::move(module));
}

void adapter_draft::keep_settings(value const& config) {
  for (char const* key : {"base_model_name_or_path", "revision", "task_type", "modules_to_save", "bias", "lora_dropout",
                          "ensure_weight_tying"}) {
    if (!config["peft_type"].is_null() && !config[key].is_null()) settings_.set(key, config[key]);
  }
}

report adapter_draft::write(op_context& context, std::vector<model> const& inputs, dialect wanted,
                            checkpoint const* base, live_model const* live, dtype type, output_request request) {
  job const& task = context.task();
  adapters::written_adapter const written = with_context(inputs.back().path, [&] {
    return adapters::write_adapter(std::move(modules_), {wanted, task.writes_folder(), base, live});
  });
  for (tensor const& entry : written.tensors) request.tensors.push_back(cast_of(entry, type_after_cast(entry, type)));
  request.extra_metadata = written.metadata;
  request.beside = companions{.lone_file = wanted != dialect::peft ? "pytorch_lora_weights.safetensors" : ""};
  for (auto const& [key, content] : written.config) settings_.set(key, content);
  if (wanted == dialect::peft)
    request.beside->files = {side_file_of("adapter_config.json", to_indented_json(settings_))};
  report result = write_output(context, inputs, std::move(request));
  array described;
  for (array const& row : rows_) described.emplace_back(object{{"name", row[0]}, {"rank", row[1]}, {"energy", row[2]}});
  double const energy = whole_ > 0 ? kept_ / whole_ : 1;
  result.data.add("dialect", name_of(wanted));
  result.data.add("energy", energy);
  result.data.add("modules", std::move(described));
  result.notes.insert(result.notes.begin(),
                      formatted("A {} LoRA of {}, with {} of their squared norm.", name_of(wanted),
                                counted(rows_.size(), "module"), cell_text(energy, cell_style::percent)));
  std::ranges::stable_sort(rows_, [](array const& a, array const& b) { return a[2].if_number() < b[2].if_number(); });
  result.tables.insert(
      result.tables.begin(),
      table_of_rows("Modules, the least well kept first",
                    {{"module"}, {"rank", cell_style::count}, {"energy", cell_style::percent}}, rows_));
  return result;
}

}  // namespace gpudiff
