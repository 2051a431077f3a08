
#include "adapters/adapter.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "ops/diffusion/components.hpp"
#include "ops/framework/declarations.hpp"
#include "ops/framework/writing.hpp"

namespace gpudiff {
namespace {

/// A damaged component can be removed too, and so can a moving average that no table describes.
std::unordered_set<tensor const*> doomed_tensors(job const& task, model const& input, recognition const& found) {
  std::vector<std::string> const classes = chosen_classes(task, *found.tables);
  std::unordered_set<tensor const*> doomed;
  for (auto const* list : {&found.components, &found.damaged}) {
    for (component_match const& part : *list) {
      if (contains(classes, part.kind->class_name)) doomed.insert(part.tensors.begin(), part.tensors.end());
    }
  }
  if (doomed.empty() && lower_case(task.option("component").text()) == "ema") {
    for (tensor const* entry : input.tensors) {
      if (is_moving_average(entry->name)) doomed.insert(entry);
    }
  }
  if (std::string const part = lower_case(trimmed(task.option("component").text()));
      (part == "unet" || part == "clip") && adapters::read_adapter(*input.index, input.tensors)) {
    for (tensor const* entry : input.tensors) {
      if (adapters::component_of_tensor(entry->name).empty() == (part == "unet") &&
          !entry->name.starts_with("bundle_emb."))
        doomed.insert(entry);
    }
  }
  if (doomed.empty()) fail_without_component(task, input, found);
  return doomed;
}

report run_remove(op_context& context) {
  std::vector<model> const inputs = context.open_inputs();
  std::unordered_set<tensor const*> const doomed =
      doomed_tensors(context.task(), inputs[0], recognise(*inputs[0].index, load_catalog(context)));
  std::vector<output_tensor> tensors;
  std::vector<std::string> removed;
  for (tensor const* entry : inputs[0].tensors)
    if (doomed.contains(entry)) {
      removed.push_back(entry->name);
    } else {
      tensors.push_back(copy_of(*entry));
    }
  if (tensors.empty())
    context.refuse(guard::removal, formatted("{}: nothing would be left without this component", inputs[0].path),
                   "give {} to write an empty file");
  report result = write_output(context, inputs, std::move(tensors));
  add_names(result, "removed", removed, "Removed");
  return result;
}

}  // namespace

op_spec remove_op() {
  return {.name = "remove",
          .summary = "write a model without one component",
          .inputs = {"FILE"},
          .writes = true,
          .options = {component_option()},
          .run = run_remove,
          .prepare = require_component,
          .reads_tables = true};
}

}  // namespace gpudiff
