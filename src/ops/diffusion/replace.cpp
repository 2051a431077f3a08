
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "ops/diffusion/components.hpp"
#include "ops/framework/declarations.hpp"
#include "ops/framework/writing.hpp"

namespace gpudiff {
namespace {

/// Where a class goes in the target: where it is now, even damaged, or where the target's architecture would have it.
std::optional<std::string> prefix_in(recognition const& target, std::string const& class_name) {
  for (auto const* list : {&target.components, &target.damaged}) {
    for (component_match const& part : *list) {
      if (part.kind->class_name == class_name) return part.prefix;
    }
  }
  if (target.intended == nullptr || !contains(target.intended->classes, class_name)) return std::nullopt;
  std::optional<std::string> prefix;
  for (component const& kind : target.tables->components) {
    if (kind.class_name == class_name && (!prefix || contains(target.intended->prefers, kind.name)))
      prefix = kind.prefix;
  }
  return prefix;
}

/// The source's tensors by the names that they take in the target.
std::map<std::string, tensor const*> replacements(job const& task, model const& target, model const& source,
                                                  std::shared_ptr<catalog const> const& tables) {
  recognition const found = recognise(*target.index, tables);
  std::unordered_set<tensor const*> const selected{source.tensors.begin(), source.tensors.end()};
  std::map<std::string, tensor const*> by_name;
  std::vector<std::string> offered;
  bool fits = false;
  for (std::string const& class_name : chosen_classes(task, *tables)) {
    std::optional<component_match> const part = find_class(*source.index, *tables, class_name);
    if (!part) continue;
    offered.push_back(class_name);
    std::optional<std::string> const prefix = prefix_in(found, class_name);
    fits = fits || prefix;
    for (tensor const* entry : part->tensors) {
      if (prefix && selected.contains(entry)) by_name[*prefix + part->bare_name(*entry)] = entry;
    }
  }
  if (offered.empty()) fail_without_component(task, source, recognise(*source.index, tables));
  if (!fits) {
    fail(errc::refused, "{}: {} cannot contain the {} of {}", target.path,
         found.verdict != nullptr ? found.verdict->name : "a model of unknown architecture", offered[0], source.path);
  }
  return by_name;
}

report run_replace(op_context& context) {
  std::vector<model> const inputs = context.open_inputs(selection::last_input);
  std::map<std::string, tensor const*> const incoming =
      replacements(context.task(), inputs[0], inputs[1], load_catalog(context));
  std::vector<output_tensor> tensors;
  for (tensor const* entry : inputs[0].tensors) {
    if (!incoming.contains(entry->name)) tensors.push_back(copy_of(*entry));
  }
  std::vector<std::string> replaced;
  for (auto const& [name, entry] : incoming) {
    tensors.push_back(copy_of(*entry, name));
    replaced.push_back(name);
  }
  sort_naturally(replaced);
  report result = write_output(context, inputs, std::move(tensors));
  add_names(result, "replaced", replaced, "Replaced");
  return result;
}

}  // namespace

op_spec replace_op() {
  return {.name = "replace",
          .summary = "write TARGET with a component of SOURCE",
          .inputs = {"TARGET", "SOURCE"},
          .writes = true,
          .options = {component_option()},
          .run = run_replace,
          .prepare = require_component,
          .reads_tables = true};
}

}  // namespace gpudiff
