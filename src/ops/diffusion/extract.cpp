
#include "core/text.hpp"
#include "ops/diffusion/components.hpp"
#include "ops/framework/declarations.hpp"
#include "ops/framework/writing.hpp"

namespace gpudiff {
namespace {

component_match const& choose(job const& task, model const& input, recognition const& found) {
  std::vector<std::string> classes = chosen_classes(task, *found.tables);
  std::erase_if(classes, [&](std::string const& name) { return found.find(name) == nullptr; });
  if (classes.empty()) fail_without_component(task, input, found);
  if (classes.size() > 1)
    fail(errc::usage, "{}: '{}' is ambiguous here; name one of {}", input.path, task.option("component").text(),
         join(classes, ", "));
  return *found.find(classes[0]);
}

/// A moving average's names have lost their dots. With them back it is an ordinary UNet.
std::map<std::string, std::string> dotted_names(component const* followed) {
  std::map<std::string, std::string> names;
  if (followed == nullptr) return names;
  for (table_key const& key : followed->keys) names[replace_all(key.name, ".", "")] = key.name;
  return names;
}

report run_extract(op_context& context) {
  std::vector<model> const inputs = context.open_inputs();
  recognition const found = recognise(*inputs[0].index, load_catalog(context));
  component_match const& part = choose(context.task(), inputs[0], found);
  std::map<std::string, std::string> const dotted = dotted_names(found.tables->find(part.kind->average_of));
  std::unordered_set<tensor const*> const wanted{part.tensors.begin(), part.tensors.end()};
  std::vector<output_tensor> tensors;
  for (tensor const* entry : inputs[0].tensors) {
    if (!wanted.contains(entry)) continue;
    std::string const name = part.bare_name(*entry);
    tensors.push_back(copy_of(*entry, dotted.contains(name) ? dotted.at(name) : name));
  }
  report result = write_output(context, inputs, std::move(tensors));
  result.data.add("component", part.kind->name);
  return result;
}

}  // namespace

op_spec extract_op() {
  return {.name = "extract",
          .summary = "write one component, without its prefix",
          .inputs = {"FILE"},
          .writes = true,
          .options = {component_option()},
          .run = run_extract,
          .prepare = require_component,
          .reads_tables = true};
}

}  // namespace gpudiff
