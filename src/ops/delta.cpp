#include "align/pairing.hpp"
#include "core/text.hpp"
#include "formats/folder.hpp"
#include "ops/declarations.hpp"
#include "ops/writing.hpp"

namespace gpudiff {
namespace {

/// Marks a file as a delta, and gives the version of what its tensors and metadata mean.
constexpr char const* format_key = "gpudiff.format";
constexpr char const* plain_delta_format = "delta/1";

report run(op_context& context) {
  std::vector<model> const inputs = context.open_inputs();
  dtype const type = context.task().type_option("dtype").value_or(dtype::f32);
  pairing const names = pair_by_name(inputs[0].tensors, inputs[1].tensors);

  std::vector<output_tensor> tensors;
  std::vector<std::string> diffed;
  std::vector<std::string> skipped;
  for (tensor_pair const& pair : names.pairs) {
    bool const subtracts = pair.same_shape() && is_fractional(pair.a->type) && is_fractional(pair.b->type);
    (subtracts ? diffed : skipped).push_back(pair.b->name);
    if (subtracts)
      tensors.push_back({{pair.b->name, type, pair.b->dims}, {pair.a, pair.b}, kernels::transform_op::subtract});
  }
  for (tensor const* added : names.only_in_b)
    tensors.push_back(cast_of(*added, is_fractional(added->type) ? type : added->type));

  if (names.pairs.empty()) {
    context.warn(formatted("{} and {} have no tensor name in common, so the delta is a copy of the tuned model",
                           inputs[0].path, inputs[1].path));
  }
  if (!skipped.empty()) {
    context.warn(formatted("the delta leaves out {} with integer values or a changed shape: {}",
                           counted(skipped.size(), "tensor"), join_some(skipped)));
  }
  report result = write_output(context, inputs, std::move(tensors), {{format_key, plain_delta_format}});
  result.notes.insert(result.notes.begin(),
                      formatted("{} hold tuned - base in {}.", counted(diffed.size(), "tensor"), name_of(type)));
  add_names(result, "diffed", diffed);
  add_names(result, "added", names_of(names.only_in_b), "Only in the tuned model, stored whole");
  add_names(result, "removed", names_of(names.only_in_a), "Only in the base model, left out");
  add_names(result, "skipped", skipped, "Skipped");
  return result;
}

std::string default_output(job const& task) {
  return formatted("model_deltas/delta_{}.safetensors", checkpoint_stem(task.inputs[1]));
}

}  // namespace

op_spec delta_op() {
  return {.name = "delta",
          .summary = "write TUNED minus BASE",
          .inputs = {"BASE", "TUNED"},
          .writes = true,
          .options = {{.name = "dtype",
                       .kind = option_kind::float_dtype,
                       .placeholder = "T",
                       .help = "the dtype of the differences",
                       .fallback = "F32",
                       .aliases = {"save_dtype"}}},
          .run = run,
          .default_output = default_output};
}

}  // namespace gpudiff
