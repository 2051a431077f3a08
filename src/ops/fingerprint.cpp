#include <utility>

#include "catalog/metric.hpp"
#include "core/text.hpp"
#include "engine/file_hashes.hpp"
#include "engine/measures/digest.hpp"
#include "engine/measures/part_digests.hpp"
#include "engine/measures/sigmoid.hpp"
#include "engine/measures/statistics.hpp"
#include "models/fused_parts.hpp"
#include "ops/adapters/adapter_ops.hpp"
#include "ops/diffusion/components.hpp"
#include "ops/framework/declarations.hpp"
#include "report/sheet.hpp"

namespace gpudiff {
namespace {

constexpr std::array part_names{"unet", "vae", "clip"};

struct tensor_print {
  explicit tensor_print(tensor const& entry) : sigmoid{entry}, digest{entry} {}

  sigmoid_measure sigmoid;
  digest_measure digest;
  /// Of a fused tensor.
  std::unique_ptr<part_digests_measure> parts;
};

/// Of a whole model or of one part.
struct print_total {
  std::vector<named_digest> digests;
  long double units = 0;  // Holds any 64-bit integer exactly, and does not wrap beyond.

  void add_sum(tensor_print const& print) {
    units += print.sigmoid.found.nan != 0 ? undefined : static_cast<long double>(print.sigmoid.found.sum);
  }
  [[nodiscard]] double sum() const { return static_cast<double>(units) * kernels::sigmoid_unit; }
  [[nodiscard]] std::string digest() const { return digest_text(model_digest(digests)); }
};

struct model_print {
  model input;
  /// For each tensor of the index; empty for those that were left out.
  std::vector<std::optional<tensor_print>> tensors;

  std::optional<tensor_print>& of(tensor const* entry) {
    return tensors[static_cast<std::size_t>(entry - input.index->tensors.data())];
  }
};
using shared_print = std::shared_ptr<model_print>;

std::vector<shared_print> measure_prints(op_context& context) {
  std::vector<shared_print> prints;
  scan_plan plan;
  for (model const& input : context.open_inputs()) {
    prints.push_back(std::make_shared<model_print>(
        model_print{input, std::vector<std::optional<tensor_print>>(input.index->tensors.size())}));
    for (tensor const* entry : input.tensors) {
      tensor_print& print = prints.back()->of(entry).emplace(*entry);
      scan_item& item = plan.add(print.digest);
      if (is_real(entry->type)) item.add(print.sigmoid);
      for (tensor_run const& run : fused_parts_of(*entry, *input.index)) {
        if (!print.parts) print.parts = std::make_unique<part_digests_measure>(*entry);
        print.parts->add_part(run.first, run.dims);
      }
      if (print.parts) print.parts->add_to(plan);
    }
  }
  context.runner().scan(plan);
  return prints;
}

print_total total_of(op_context& context, model_print& print) {
  print_total total;
  std::vector<std::string> with_nan;
  for (tensor const* entry : print.input.tensors) {
    tensor_print const& own = *print.of(entry);
    total.digests.push_back({entry->name, own.digest.found});
    total.add_sum(own);
    if (own.sigmoid.found.nan != 0) with_nan.push_back("'" + entry->name + "'");
  }
  if (!with_nan.empty())
    context.warn(formatted("{}: NaN in {}, so there is no sigmoid sum or code", print.input.path, join_some(with_nan)));
  return total;
}

/// Null if the model has no such part, or --include and --exclude took some of it away.
value describe_part(model_print& print, recognition const& found, std::string_view part_name) {
  print_total total;
  value rule;
  for (component_match const& part : std::span{found.components}.first(found.components_of_verdict)) {
    if (found.tables->part_of(part.kind->class_name) != part_name) continue;
    rule = found.tables->classes[part.kind->class_name];
    for (tensor const* entry : part.tensors) {
      std::optional<tensor_print> const& own = print.of(entry);
      if (!own && is_position_ids(entry->name)) continue;
      if (!own) return {};
      total.digests.push_back({part.bare_name(*entry), own->digest.found});
      if (is_summed(rule, total.digests.back().name)) total.add_sum(*own);
    }
  }
  if (rule.is_null()) return {};
  std::optional<int> const code = code_of(rule, total.sum());
  return object{{"sum", total.sum()},
                {"code", code},
                {"digest", total.digest()},
                {"known", code ? known_as(rule, *code) : std::nullopt}};
}

void add_parts(object& described, model_print& print, std::shared_ptr<catalog const> const& tables) {
  recognition const found = recognise(*print.input.index, tables);
  object parts;
  std::vector<std::string> codes;
  for (char const* name : part_names) {
    value part = describe_part(print, found, name);
    std::optional<std::uint64_t> const code = part["code"].if_count();
    codes.push_back(code ? formatted("{:04}", *code) : "----");
    if (!part.is_null()) parts.add(name, std::move(part));
  }
  described.add("sd", parts.empty() ? value{} : value{join(codes, "/")});
  described.add("parts", std::move(parts));
}

value describe_hashes(op_context& context, model const& input) {
  if (input.index->files.size() != 1) {
    context.warn(formatted("{}: --hashes are of single files, and this is {}", input.path,
                           counted(input.index->files.size(), "file")));
    return object{{"sha256", {}}, {"autov1", {}}, {"autov2", {}}, {"autov3", {}}};
  }
  file_hashes const found =
      hash_file(context.runner(), input.index->files[0], input.index->format == file_format::safetensors);
  return object{{"sha256", found.sha256}, {"autov1", found.autov1}, {"autov2", found.autov2}, {"autov3", found.autov3}};
}

array tensor_row(model_print& print, std::size_t i) {
  tensor const* const entry = print.input.tensors[i];
  print_total own;
  own.add_sum(*print.of(entry));
  return {entry->name, is_real(entry->type) ? own.sum() : undefined, digest_text(print.of(entry)->digest.found)};
}

object describe_print(model_print& print, std::size_t i) {
  tensor const& entry = *print.input.tensors[i];
  array row = tensor_row(print, i);
  object described = describe_tensor(entry);
  described.add("sigmoid_sum", std::move(row[1]));
  described.add("digest", std::move(row[2]));
  if (auto const& fused = print.of(&entry)->parts) {
    described.add(
        "parts", vector_from<value>(fused->parts, [](part_digests_measure::part const& one) {
          return object{{"first", one.first}, {"shape", one.values.dims}, {"digest", digest_text(one.digest.found)}};
        }));
  }
  return described;
}

object describe(op_context& context, shared_print const& print, std::shared_ptr<catalog const> const& tables) {
  print_total const total = total_of(context, *print);
  object described = describe_model(print->input);
  described.add("sigmoid_sum", total.sum());
  described.add("digest", total.digest());
  add_parts(described, *print, tables);
  if (context.task().flag("hashes")) described.add("hashes", describe_hashes(context, print->input));
  // With these, `diff` takes the report for the model.
  described.add("config", print->input.index->settings_in("config.json"));
  if (std::string scaling = whole_scaling_of(print->input); !scaling.empty())
    described.add("scaling", std::move(scaling));
  described.add("unread_weights", unread_weights_of(*print->input.index));
  described.add("tensors",
                lazy_array{print->input.tensors.size(), [print](std::size_t i) { return describe_print(*print, i); }});
  return described;
}

/// Groups of models with one digest, and groups that share a part without being the same model.
array shared_digests(array const& models) {
  array groups;
  for (std::string const part : {"model", "unet", "vae", "clip"}) {
    std::map<std::string, std::vector<value const*>> holders;
    for (value const& entry : models)
      holders[(part == "model" ? entry : entry["parts"][part])["digest"].text()].push_back(&entry);
    for (auto const& [digest, group] : holders) {
      std::vector<std::string> paths;
      bool is_news = part == "model";
      for (value const* entry : group) {
        paths.push_back((*entry)["path"].text());
        is_news = is_news || (*entry)["digest"].text() != (*group[0])["digest"].text();
      }
      if (!digest.empty() && paths.size() > 1 && is_news)
        groups.emplace_back(object{{"part", part}, {"digest", digest}, {"paths", paths}});
    }
  }
  return groups;
}

void present_one(report& result, value const& described, shared_print const& print) {
  result.verdict = formatted("{}  {}", described["digest"].text(), print->input.path);
  if (!described["sd"].is_null()) result.notes.push_back("Stable Diffusion code: " + described["sd"].text());
  result.notes.push_back("Sigmoid sum: " + cell_text(described["sigmoid_sum"], cell_style::text));
  for (member const& hash : described["hashes"].members())
    result.notes.push_back(hash.key + ": " + cell_text(hash.content, cell_style::text));
  std::vector<array> rows;
  for (auto const& [name, part] : described["parts"].members())
    rows.push_back({name, part["code"], part["known"], part["digest"]});
  result.tables.push_back(table_of_rows("Parts", {{"part"}, {"code"}, {"known as"}, {"digest"}}, std::move(rows)));
  result.tables.push_back({"Tensors",
                           {{"tensor"}, {"sigmoid_sum", cell_style::real}, {"digest"}},
                           print->input.tensors.size(),
                           [print](std::size_t i) { return tensor_row(*print, i); },
                           5});
}

void present_many(report& result, array const& models, array const& groups) {
  std::vector<array> rows;
  for (value const& entry : models)
    rows.push_back({entry["path"], entry["digest"], entry["sd"], entry["sigmoid_sum"], entry["hashes"]["sha256"]});
  result.tables.push_back(table_of_rows("Fingerprints",
                                        {{"path"}, {"digest"}, {"sd"}, {"sigmoid_sum", cell_style::real}, {"sha256"}},
                                        std::exchange(rows, {})));
  result.tables.back().brief_rows = models.size();
  std::size_t duplicates = 0;
  for (value const& group : groups) {
    std::vector<std::string> const paths = group["paths"].texts();
    if (group["part"].text() != "model") {
      rows.push_back({"same " + group["part"].text(), join(paths, ", ")});
      continue;
    }
    // A digest does not cover an adapter's config.
    std::map<std::string, std::vector<std::string>> by_scaling;
    for (value const& entry : models) {
      if (entry["digest"].text() == group["digest"].text())
        by_scaling[entry["scaling"].text()].push_back(entry["path"].text());
    }
    duplicates += paths.size() - by_scaling.size();
    for (auto const& [scaling, alike] : by_scaling) {
      if (alike.size() > 1) rows.push_back({"duplicates", join(alike, ", ")});
    }
    if (by_scaling.size() > 1) rows.push_back({"same factors, other scales", join(paths, ", ")});
  }
  result.tables.push_back(table_of_rows("Shared", {{"what"}, {"checkpoints"}}, std::move(rows)));
  result.verdict = formatted("{}, {}", counted(models.size(), "checkpoint"),
                             duplicates == 0 ? "all different" : counted(duplicates, "duplicate"));
}

report run_fingerprint(op_context& context) {
  std::shared_ptr<catalog const> const tables = load_catalog(context);
  std::vector<shared_print> const prints = measure_prints(context);
  array models;
  for (shared_print const& print : prints) models.emplace_back(describe(context, print, tables));
  array groups = shared_digests(models);
  report result;
  if (prints.size() == 1) {
    present_one(result, models[0], prints[0]);
  } else {
    present_many(result, models, groups);
  }
  result.sheet = [models] {
    return models.size() == 1 ? sheet_of_tensors({"path", "name", "sigmoid_sum", "digest"}, models)
                              : sheet_of_records({"path", "digest", "sd", "sigmoid_sum"}, {{models}});
  };
  result.data.add("models", std::move(models));
  result.data.add("shared", std::move(groups));
  return result;
}

}  // namespace

op_spec fingerprint_op() {
  return {.name = "fingerprint",
          .summary = "digests that ignore the container, and Stable Diffusion codes",
          .inputs = {"FILE"},
          .takes_many = true,
          .options = {{.name = "hashes", .help = "also the file's SHA-256, AutoV1, AutoV2 and AutoV3"}},
          .run = run_fingerprint,
          .checkpoints_of = models_among_inputs,
          .reads_tables = true};
}

}  // namespace gpudiff
