#include "ops/diffusion/components.hpp"

#include <cmath>

#include "core/decode_text.hpp"
#include "core/json.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "io/paths.hpp"
#include "weights/values.hpp"

namespace gpudiff {

std::shared_ptr<catalog const> load_catalog(op_context& context) {
  job const& task = context.task();
  if (task.option("tables").is_null()) return builtin_catalog();
  std::string const folder = task.resolve(task.option("tables").text());
  catalog_additions additions;
  for (std::string const& name : context.inputs().list(folder)) {
    if (name.starts_with('.') || (extension_of(name) != ".txt" && name != "catalog.json")) continue;
    std::string const path = join_path(folder, name);
    with_context(path, [&] {
      std::string text = decode_text_file(context.read_side_file(path));
      if (name == "catalog.json") {
        additions.settings = parse_relaxed_json(std::move(text));
      } else {
        additions.tables[name.substr(0, name.rfind('.'))] = parse_key_table(text);
      }
    });
  }
  if (additions.tables.empty() && additions.settings.is_null())
    fail(errc::usage, "--tables {}: the folder has no .txt tables", folder);
  return with_context(folder, [&] { return std::make_shared<catalog const>(make_catalog(additions)); });
}

option_spec component_option() {
  return {"component", option_kind::text, "C", "unet, vae, clip, ema, or a class such as VAE-v1"};
}

void require_component(job& task) {
  if (task.option("component").is_null())
    fail(errc::usage, "{} needs --component: unet, vae, clip, ema, or a class such as VAE-v1", task.op->name);
  if (task.option("tables").is_null()) chosen_classes(task, *builtin_catalog());
}

std::vector<std::string> chosen_classes(job const& task, catalog const& tables) {
  std::string const wanted = lower_case(trimmed(task.option("component").text()));
  std::vector<std::string> valid{"unet", "vae", "clip", "ema"};
  std::vector<std::string> classes;
  for (component const& kind : tables.components) {
    valid.push_back(kind.class_name);
    bool const is_meant = wanted == lower_case(kind.class_name) || wanted == lower_case(kind.name) ||
                          (!wanted.empty() && wanted == tables.part_of(kind.class_name));
    if (is_meant && !contains(classes, kind.class_name)) classes.push_back(kind.class_name);
  }
  if (classes.empty())
    fail(errc::usage, "unknown component '{}'{}", task.option("component").text(), suggestion(wanted, valid));
  return classes;
}

void fail_without_component(job const& task, model const& input, recognition const& found) {
  std::vector<std::string> has;
  for (component_match const& complete : found.components) has.push_back(complete.kind->class_name);
  for (component_match const& damaged : found.damaged)
    has.push_back(formatted("a {} that lacks {}", damaged.kind->class_name, join_some(damaged.missing, 2)));
  fail(errc::refused, "{}: it has no complete component '{}'; it has {}", input.path, task.option("component").text(),
       has.empty() ? "none that is known" : join(has, ", "));
}

std::optional<position_ids> read_position_ids(recognition const& found, tensor const& entry) {
  if (!is_position_ids(entry.name) || !found.recognised.contains(&entry) || !is_real(entry.type) ||
      entry.count() > kernels::tile_elements)
    return std::nullopt;
  position_ids ids;
  for (double const id : read_values<double>(entry)) {
    double const whole = std::rint(id);
    if (whole != static_cast<double>(ids.values.size())) ids.broken.push_back(ids.values.size());
    ids.values.push_back(std::abs(whole) < 0x1p62 ? static_cast<std::int64_t>(whole) : 0);
  }
  return ids;
}

}  // namespace gpudiff
