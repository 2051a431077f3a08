#include <deque>
#include <numeric>
#include <utility>

#include "adapters/adapter.hpp"
#include "catalog/pruning.hpp"
#include "core/text.hpp"
#include "ops/diffusion/components.hpp"
#include "ops/framework/declarations.hpp"
#include "ops/framework/writing.hpp"

namespace gpudiff {
namespace {

/// NovelAI's models lack a level of CLIP's prefix that loaders expect.
std::map<tensor const*, std::string> usual_names(recognition const& found) {
  std::map<tensor const*, std::string> names;
  for (component_match const& part : std::span{found.components}.first(found.components_of_verdict)) {
    if (part.prefix.empty() || part.prefix == part.kind->usual_prefix) continue;
    for (tensor const* entry : part.tensors) names[entry] = part.kind->usual_prefix + part.bare_name(*entry);
  }
  return names;
}

tensor integer_ids(op_context& context, model const& input, tensor const& entry, position_ids ids) {
  if (context.task().flag("fix_clip")) {
    std::iota(ids.values.begin(), ids.values.end(), 0);
  } else if (!ids.broken.empty()) {
    context.warn(formatted("{}: CLIP's position ids are broken at {}; --fix-clip restores them", input.path,
                           shape_text(ids.broken)));
  }
  std::string bytes;
  for (std::int64_t const id : ids.values) append_little(bytes, id);
  return {{entry.name, dtype::i64, entry.dims}, in_memory(std::move(bytes))};
}

report run_prune(op_context& context) {
  job const& task = context.task();
  std::vector<model> const inputs = context.open_inputs();
  model const& input = inputs[0];
  recognition const found = recognise(*input.index, load_catalog(context));
  pruning plan = plan_pruning(found, input.tensors, task.flag("keep_ema"));
  // No table describes every LoRA, and one that is understood has no junk.
  if (auto const lora = adapters::read_adapter(*input.index, input.tensors);
      lora && lora->problems.empty() && !plan.objections.empty()) {
    plan = {};
    plan.kept = input.tensors;
  }
  if (!plan.objections.empty()) {
    context.refuse(guard::removal,
                   formatted("{}: pruning could destroy this model: {}", input.path, join(plan.objections, "; ")),
                   "see what would go with --dry-run, or give {}");
  }

  bool const narrows = task.type_option("dtype").has_value();
  std::map<tensor const*, std::string> const new_names = usual_names(found);
  std::deque<tensor> constants;
  std::vector<output_tensor> tensors;
  std::vector<std::string> renamed;
  for (tensor const* entry : plan.kept) {
    if (auto ids = read_position_ids(found, *entry)) {
      tensors.push_back(copy_of(constants.emplace_back(integer_ids(context, input, *entry, std::move(*ids)))));
    } else {
      tensors.push_back(cast_of(*entry, narrows && (is_wider_than_half(entry->type) || is_quantized(entry->type))
                                            ? dtype::f16
                                            : entry->type));
    }
    if (auto const name = new_names.find(entry); name != new_names.end()) {
      renamed.push_back(std::exchange(tensors.back().header.name, name->second));
    }
  }
  report result = write_output(context, inputs, std::move(tensors));
  result.notes.insert(result.notes.begin(),
                      formatted("{}, from {}: {} of junk and {} of EMA are left out.",
                                found.verdict != nullptr ? found.verdict->name : "Unknown architecture",
                                human_bytes(input.bytes()), human_bytes(plan.junk_bytes), human_bytes(plan.ema_bytes)));
  result.data.add("architecture", found.verdict != nullptr ? value{found.verdict->name} : value{});
  add_names(result, "removed", names_of(plan.removed), "Removed");
  add_names(result, "renamed", renamed, "Renamed");
  return result;
}

void prepare_prune(job& task) {
  if (task.type_option("dtype").value_or(dtype::f16) != dtype::f16) {
    fail(errc::usage, "the dtype of prune is f16 or keep, not {}; cast gives other dtypes",
         lower_case(task.option("dtype").text()));
  }
}

}  // namespace

op_spec prune_op() {
  return {.name = "prune",
          .summary = "keep only what a Stable Diffusion model needs",
          .inputs = {"FILE"},
          .writes = true,
          .options = {{.name = "keep_ema", .help = "keep the moving average of the UNet"},
                      {.name = "dtype",
                       .kind = option_kind::float_dtype,
                       .placeholder = "T",
                       .help = "f16 narrows F32 and F64; keep leaves them",
                       .fallback = "F16",
                       .choices = {"keep"}},
                      {.name = "fix_clip", .help = "reset CLIP's position ids to 0, 1, 2 and so on"}},
          .run = run_prune,
          .prepare = prepare_prune,
          .reads_tables = true};
}

}  // namespace gpudiff
