#include <algorithm>

#include "core/text.hpp"
#include "ops/framework/declarations.hpp"
#include "ops/framework/writing.hpp"

namespace gpudiff {
namespace {

report run_cast(op_context& context) {
  std::vector<model> const inputs = context.open_inputs();
  std::optional<dtype> const type = context.task().type_option("dtype");
  std::vector<std::string> const kept = context.task().option("keep_dtype").texts();
  for (std::string const& pattern : kept) {
    if (std::none_of(inputs[0].tensors.begin(), inputs[0].tensors.end(),
                     [&](tensor const* entry) { return glob_matches(pattern, entry->name); })) {
      context.warn(formatted("{}: --keep-dtype '{}' matches no tensor", inputs[0].path, pattern));
    }
  }
  std::vector<output_tensor> tensors;
  for (tensor const* entry : inputs[0].tensors) {
    bool const casts = type && is_fractional(entry->type) && !any_glob_matches(kept, entry->name);
    tensors.push_back(cast_of(*entry, casts ? *type : entry->type));
  }
  return write_output(context, inputs, std::move(tensors));
}

}  // namespace

op_spec cast_op() {
  using enum option_kind;
  return {.name = "cast",
          .summary = "change the dtype of the weights, or only the container",
          .inputs = {"FILE"},
          .writes = true,
          .options = {{.name = "dtype",
                       .kind = float_dtype,
                       .placeholder = "T",
                       .help = "for float and quantized tensors: f32, f16, bf16, f64, f8_e4m3 or f8_e5m2"},
                      {.name = "keep_dtype",
                       .kind = text,
                       .placeholder = "GLOB",
                       .help = "leave tensors with such names as they are",
                       .repeatable = true}},
          .run = run_cast};
}

}  // namespace gpudiff
