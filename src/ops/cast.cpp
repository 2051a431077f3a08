#include <algorithm>

#include <set>
#include "core/text.hpp"
#include "models/training_save.hpp"
#include "ops/adapters/adapter_ops.hpp"
#include "ops/framework/declarations.hpp"
#include "ops/framework/writing.hpp"

namespace gpudiff {
namespace {

bool decodes(output_tensor const& output) { return output.inputs[0]->is_packed(); }

/// Of a training save, unless the user chose a part.
std::vector<model> open_model_alone(op_context& context, view wanted) {
  std::vector<model> inputs = context.open_inputs(selection::all_inputs, wanted);
  if (!context.task().option("root").is_null() || !context.task().option("include").is_null()) return inputs;
  if (std::string root = nested_root_of(inputs[0]); !root.empty()) {
    context.choose_root(std::move(root));
    return context.open_inputs(selection::all_inputs, wanted);
  }
  if (std::vector<std::string> const state = leave_out_training_state(inputs[0]); !state.empty()) {
    context.warn(
        formatted("{}: training state was left out: {}; `--root .` keeps it", inputs[0].path, join_some(state)));
  }
  return inputs;
}

report run_cast(op_context& context) {
  if (writes_adapter(context.task())) return convert_adapter(context);
  std::optional<dtype> const type = context.task().type_option("dtype");
  std::vector<model> const inputs = open_model_alone(context, type ? view::decoded : view::stored);
  model const& input = inputs[0];
  std::vector<std::string> const kept = context.task().option("keep_dtype").texts();
  for (std::string const& pattern : kept) {
    if (std::ranges::none_of(input.tensors, [&](tensor const* entry) { return glob_matches(pattern, entry->name); })) {
      context.warn(formatted("{}: --keep-dtype '{}' matches no tensor", input.path, pattern));
    }
  }
  require_decoded(context, input);

  output_request request;
  bool keeps_packed = false;
  std::set<std::string> copied;  // Layers may share a rotation.
  for (tensor const* entry : input.tensors) {
    bool const casts = type && !any_glob_matches(kept, entry->name);
    // FP8 that is already of that dtype is better off with its scales.
    if (entry->is_packed() && (!casts || entry->type_name() == name_of(*type))) {
      for (std::string const& part : entry->packed_as->parts) {
        if (copied.insert(part).second) request.tensors.push_back(copy_of(*input.stored->find(part)));
      }
      keeps_packed = true;
    } else {
      request.tensors.push_back(cast_of(*entry, casts ? type_after_cast(*entry, *type) : entry->type));
      keeps_packed = keeps_packed || !entry->is_understood();
    }
  }
  request.is_decoded = type && input.is_packed() && !keeps_packed;
  if (type && keeps_packed && context.task().writes_folder() && std::ranges::any_of(request.tensors, decodes)) {
    context.refuse(guard::packed,
                   formatted("{}: only some weights would be decoded, and the config calls all of them quantized",
                             context.task().output()),
                   "decode all of them, or give {}");
  }
  return write_output(context, inputs, std::move(request));
}

}  // namespace

op_spec cast_op() {
  using enum option_kind;
  op_spec op{
      .name = "cast",
      .summary = "change the dtype of the weights, the container, or a LoRA's dialect and rank",
      .inputs = {"FILE"},
      .writes = true,
      .options = {{"dtype", float_dtype, "T",
                   "for float tensors, and quantized ones, which are decoded: f32, f16, bf16, f64, f8_e4m3 or f8_e5m2"},
                  {.name = "keep_dtype",
                   .kind = text,
                   .placeholder = "GLOB",
                   .help = "leave tensors with such names as they are",
                   .repeatable = true},
                  {.name = "base",
                   .kind = input_path,
                   .placeholder = "BASE",
                   .help = "with --dialect: the model whose names to use",
                   .is_checkpoint = true}},
      .run = run_cast,
      .prepare = [](job& task) { check_adapter_output_options(task); }};
  for (option_spec& option : adapter_output_options()) op.options.push_back(std::move(option));
  return op;
}

}  // namespace gpudiff
