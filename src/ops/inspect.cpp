#include <algorithm>
#include <map>

#include "catalog/family.hpp"
#include "catalog/pruning.hpp"
#include "core/json.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "formats/folders/folder.hpp"
#include "formats/gguf/metadata.hpp"
#include "io/paths.hpp"
#include "ops/adapters/adapter_ops.hpp"
#include "ops/diffusion/components.hpp"
#include "ops/framework/declarations.hpp"
#include "report/sheet.hpp"

namespace gpudiff {
namespace {

struct inspection {
  model input;
  recognition found;
  family_guess guess;
  pruning waste;
  std::vector<std::string> unknown_keys{};
  std::vector<std::uint64_t> broken_ids{};
  value adapter{};

  [[nodiscard]] value architecture() const { return found.verdict != nullptr ? value{found.verdict->name} : value{}; }
  /// The most exact name that there is for it.
  [[nodiscard]] std::string kind() const {
    std::string name = found.verdict != nullptr ? found.verdict->name : guess.family;
    if (found.verdict == nullptr && !guess.dialect.empty()) name += " (" + guess.dialect + ")";
    return guess.ranks.empty() ? name : formatted("{} of rank {}", name, guess.ranks[0]);
  }
};
using shared_inspection = std::shared_ptr<inspection const>;

shared_inspection inspect(op_context& context, model input, std::shared_ptr<catalog const> const& tables) {
  recognition found = recognise(*input.index, tables);
  family_guess guess = guess_family(*input.index, *tables);
  pruning waste = plan_pruning(found, input.tensors, false);
  for (notice const& seen : input.decoded.notices) context.warn(seen.message());
  inspection result{std::move(input), std::move(found), std::move(guess), std::move(waste)};
  result.adapter = describe_adapter(context, result.input);
  for (tensor const* entry : result.input.tensors) {
    if (result.found.is_unknown(*entry)) result.unknown_keys.push_back(entry->name);
    if (auto const ids = read_position_ids(result.found, *entry); ids && !ids->broken.empty()) {
      result.broken_ids = ids->broken;
      context.warn(formatted("{}: CLIP's position ids are broken at {}; prune --fix-clip restores them",
                             result.input.path, shape_text(ids->broken)));
    }
  }
  return std::make_shared<inspection const>(std::move(result));
}

/// "BF16 98%, F32 2%", by bytes.
std::string dtype_mix(model const& input) {
  std::map<dtype, std::uint64_t> bytes;
  for (tensor const* entry : input.tensors) bytes[entry->type] += entry->bytes();
  std::multimap<std::uint64_t, dtype, std::greater<>> largest_first;
  for (auto const& [type, size] : bytes) largest_first.emplace(size, type);
  auto const total = static_cast<double>(input.bytes());
  std::vector<std::string> parts;
  for (auto const& [size, type] : largest_first) {
    std::string const share = cell_text(static_cast<double>(size) / total, cell_style::percent);
    parts.push_back(bytes.size() == 1 ? std::string{name_of(type)} : formatted("{} {}", name_of(type), share));
  }
  return join(parts, ", ");
}

/// Null unless something is declared, packed or in ggml's blocks.
value describe_quantization(model const& input) {
  std::map<std::string_view, std::uint64_t> weights_by_type;
  std::uint64_t parameters = 0;
  array not_decoded;
  for (tensor const& entry : input.decoded.index->tensors) {
    if (!entry.is_understood()) not_decoded.emplace_back(entry.name);
    if (!entry.is_packed() && !is_quantized(entry.type)) continue;
    ++weights_by_type[entry.type_name()];
    parameters += entry.count();
  }
  std::string const method =
      input.decoded.methods.empty() && !weights_by_type.empty() ? "gguf" : join(input.decoded.methods, ", ");
  if (method.empty() && not_decoded.empty()) return {};
  object types;
  for (auto const& [name, count] : weights_by_type) types.add(std::string{name}, count);
  return object{{"method", method.empty() ? "unknown" : method},
                {"types", std::move(types)},
                {"parameters", parameters},
                {"not_decoded", std::move(not_decoded)}};
}

object describe(shared_inspection const& seen) {
  auto const or_null = [](std::string const& text) { return text.empty() ? value{} : value{text}; };
  object components;
  for (component_match const& part : seen->found.components) {
    if (components.find(part.kind->class_name) == nullptr) components.add(part.kind->class_name, part.kind->name);
  }
  array rejected;
  for (near_miss const& miss : seen->found.near_misses())
    rejected.emplace_back(object{{"name", miss.name}, {"reason", miss.reason}, {"missing", miss.missing}});

  model const& input = seen->input;
  object described = describe_model(input);
  described.add("parameters", input.parameters());
  described.add("bytes", input.bytes());
  described.add("architecture", seen->architecture());
  described.add("family", or_null(seen->guess.family));
  described.add("dialect", or_null(seen->guess.dialect));
  described.add("lora_rank", seen->guess.ranks.empty() ? value{} : value{seen->guess.ranks[0]});
  described.add("adapter", seen->adapter);
  described.add("quantization", describe_quantization(input));
  described.add("components", std::move(components));
  described.add("rejected", std::move(rejected));
  described.add("waste", object{{"junk", seen->waste.junk_bytes},
                                {"ema", seen->waste.ema_bytes},
                                {"precision", seen->waste.precision_bytes}});
  described.add("broken_position_ids", seen->broken_ids);
  described.add("metadata", gguf::shortened(input.index->metadata));
  described.add("foreign_globals", input.index->foreign_globals);
  described.add("unknown_keys", seen->unknown_keys);
  described.add("tensors", lazy_array{input.tensors.size(),
                                      [seen](std::size_t i) { return describe_tensor(*seen->input.tensors[i]); }});
  return described;
}

table metadata_table(object const& metadata, bool whole) {
  constexpr std::size_t longest = 96;
  std::vector<array> rows;
  for (member const& entry : metadata) {
    std::string text = plain_text(whole ? entry.content : gguf::shortened(entry.content));
    if (!whole && text.size() > longest) {
      std::size_t cut = longest;
      while (cut > 0 && (text[cut] & 0xC0) == 0x80) --cut;
      text.replace(cut, std::string::npos, "...");
    }
    rows.push_back({entry.key, text});
  }
  return table_of_rows("Metadata", {{"key"}, {"value"}}, std::move(rows));
}

void present_diffusion(report& result, inspection const& seen) {
  std::vector<array> rows;
  for (component_match const& part : seen.found.components) rows.push_back({part.kind->name, "complete"});
  for (near_miss const& miss : seen.found.near_misses())
    rows.push_back({miss.name, formatted("{}: {}", miss.reason, join_some(miss.missing))});
  result.tables.push_back(table_of_rows("Components", {{"name"}, {"state"}}, std::move(rows)));
  if (seen.found.verdict == nullptr) return;
  if (seen.found.verdict->is_broken()) result.mood = tone::bad;
  result.notes.push_back(formatted("Waste: {} of junk, {} of EMA, {} of precision", human_bytes(seen.waste.junk_bytes),
                                   human_bytes(seen.waste.ema_bytes), human_bytes(seen.waste.precision_bytes)));
  result.tables.push_back(
      table_of_names(formatted("Unknown keys ({})", with_commas(seen.unknown_keys.size())), seen.unknown_keys));
}

void present_one(report& result, shared_inspection const& seen, bool whole) {
  model const& input = seen->input;
  result.verdict = formatted("{}: {}{}, {}, {}, {}", input.path, seen->kind().empty() ? "" : seen->kind() + ", ",
                             name_of(input.index->format), counted(input.tensors.size(), "tensor"),
                             counted(input.parameters(), "parameter"), human_bytes(input.bytes()));
  if (!input.tensors.empty()) result.notes.push_back("Dtypes: " + dtype_mix(input));
  if (value const quantization = describe_quantization(input); !quantization.is_null()) {
    std::string note = "Quantization: " + quantization["method"].text();
    for (auto const& [type, count] : quantization["types"].members())
      note += formatted(", {} in {}", counted(count.if_count().value_or(0), "weight"), type);
    result.notes.push_back(note);
  }
  if (value const& adapter = seen->adapter; !adapter["kind"].is_null()) {
    result.notes.push_back(formatted("Adapter: {} in the dialect of {}{}; ranks {}, alphas {}, on {}",
                                     adapter["kind"].text(), adapter["dialect"].text(),
                                     adapter["family"].is_null() ? "" : ", for " + adapter["family"].text(),
                                     to_json(adapter["ranks"]), to_json(adapter["alphas"]),
                                     join_some(adapter["targets"].texts(), whole ? SIZE_MAX : 8)));
  }
  if (!input.index->foreign_globals.empty()) {
    result.notes.push_back("Its pickle names, beyond torch's own: " +
                           join_some(input.index->foreign_globals, whole ? SIZE_MAX : 6));
  }
  present_diffusion(result, *seen);
  result.tables.push_back(metadata_table(input.index->metadata, whole));
  result.tables.push_back({"Tensors",
                           {{"tensor"}, {"dtype"}, {"shape"}, {"size", cell_style::bytes}},
                           input.tensors.size(),
                           [seen](std::size_t i) -> array {
                             tensor const& entry = *seen->input.tensors[i];
                             return {entry.name, name_of(entry.type), shape_text(entry.dims), entry.bytes()};
                           }});
}

void present_inventory(report& result, std::vector<shared_inspection> const& all) {
  std::vector<array> rows;
  std::uint64_t total = 0;
  for (shared_inspection const& seen : all) {
    model const& input = seen->input;
    std::uint64_t const waste = seen->waste.junk_bytes + seen->waste.ema_bytes + seen->waste.precision_bytes;
    rows.push_back({input.path, seen->kind(), name_of(input.index->format), input.tensors.size(), input.parameters(),
                    input.bytes(), seen->found.verdict != nullptr ? value{waste} : value{}, dtype_mix(input)});
    total += input.bytes();
  }
  using enum cell_style;
  result.verdict = formatted("{}, {}", counted(all.size(), "checkpoint"), human_bytes(total));
  result.tables.push_back(table_of_rows("Checkpoints",
                                        {{"path"},
                                         {"model"},
                                         {"format"},
                                         {"tensors", count},
                                         {"parameters", count},
                                         {"size", cell_style::bytes},
                                         {"waste", cell_style::bytes},
                                         {"dtypes"}},
                                        std::move(rows)));
  result.tables.back().brief_rows = all.size();
}

std::vector<std::string> key_log(std::vector<shared_inspection> const& all) {
  std::vector<std::string> lines;
  for (shared_inspection const& seen : all) {
    if (all.size() > 1) lines.push_back("# " + seen->input.path);
    auto const first = static_cast<std::ptrdiff_t>(lines.size());
    for (tensor const* entry : seen->input.tensors) lines.push_back(entry->name + "," + shape_text(entry->dims));
    std::sort(lines.begin() + first, lines.end());
  }
  return lines;
}

report run_inspect(op_context& context) {
  std::shared_ptr<catalog const> const tables = load_catalog(context);
  std::vector<shared_inspection> all;
  array models;
  for (model& input : context.open_inputs()) {
    all.push_back(inspect(context, std::move(input), tables));
    models.emplace_back(describe(all.back()));
  }
  report result;
  result.sheet = [all] {
    array const described = vector_from<value>(all, [&](shared_inspection const& seen) { return describe(seen); });
    if (all.size() == 1) return sheet_of_tensors({"path", "name", "dtype", "shape"}, described);
    return sheet_of_records({"path", "architecture", "family", "format", "parameters", "bytes"}, {{described}});
  };
  result.data.add("models", std::move(models));
  if (all.size() == 1) {
    present_one(result, all[0], context.task().flag("all"));
  } else {
    present_inventory(result, all);
  }
  if (context.task().flag("keys")) result.listing = key_log(all);
  return result;
}

}  // namespace

op_spec inspect_op() {
  return {.name = "inspect",
          .summary = "what a checkpoint is and holds, from its headers",
          .inputs = {"FILE"},
          .takes_many = true,
          .options = {{.name = "keys", .help = "print only sorted lines of name,[d0, d1]"}},
          .run = run_inspect,
          .reads_headers_only = [](job const& /*task*/) { return true; },
          .checkpoints_of = models_among_inputs,
          .exact_deltas = exact_delta_use::described,
          .reads_tables = true,
          .ignores_device = true};
}

}  // namespace gpudiff
