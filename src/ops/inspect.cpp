#include <map>

#include "core/json_write.hpp"
#include "core/text.hpp"
#include "ops/context.hpp"
#include "ops/declarations.hpp"

namespace gpudiff {
namespace {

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

object describe(std::shared_ptr<model const> const& input) {
  object described = describe_model(*input);
  described.add("parameters", input->parameters());
  described.add("bytes", input->bytes());
  described.add("metadata", input->index->metadata);
  described.add("foreign_globals", input->index->foreign_globals);
  described.add("tensors", lazy_array{input->tensors.size(),
                                      [input](std::size_t i) { return describe_tensor(*input->tensors[i]); }});
  return described;
}

table metadata_table(object const& metadata, bool whole) {
  constexpr std::size_t longest = 96;
  std::vector<array> rows;
  for (member const& entry : metadata) {
    std::string text = plain_text(entry.content);
    if (!whole && text.size() > longest) {
      std::size_t cut = longest;
      while (cut > 0 && (text[cut] & 0xC0) == 0x80) --cut;
      text = text.substr(0, cut) + "...";
    }
    rows.push_back({entry.key, text});
  }
  return table_of_rows("Metadata", {{"key"}, {"value"}}, std::move(rows));
}

void present_one(report& result, std::shared_ptr<model const> const& input, bool whole) {
  result.verdict =
      formatted("{}: {}, {}, {}, {}", input->path, input->index->format, counted(input->tensors.size(), "tensor"),
                counted(input->parameters(), "parameter"), human_bytes(input->bytes()));
  if (!input->tensors.empty()) result.notes.push_back("Dtypes: " + dtype_mix(*input));
  if (!input->index->foreign_globals.empty()) {
    result.notes.push_back("Its pickle names, beyond torch's own: " +
                           join_some(input->index->foreign_globals, whole ? SIZE_MAX : 6));
  }
  result.tables.push_back(metadata_table(input->index->metadata, whole));
  result.tables.push_back({"Tensors",
                           {{"tensor"}, {"dtype"}, {"shape"}, {"size", cell_style::bytes}},
                           input->tensors.size(),
                           [input](std::size_t i) -> array {
                             tensor const& entry = *input->tensors[i];
                             return {entry.name, name_of(entry.type), shape_text(entry.dims), entry.bytes()};
                           }});
}

void present_inventory(report& result, std::vector<std::shared_ptr<model const>> const& inputs) {
  std::vector<array> rows;
  std::uint64_t bytes = 0;
  for (auto const& input : inputs) {
    rows.push_back({input->path, input->index->format, input->tensors.size(), input->parameters(), input->bytes(),
                    dtype_mix(*input)});
    bytes += input->bytes();
  }
  result.verdict = formatted("{}, {}", counted(inputs.size(), "checkpoint"), human_bytes(bytes));
  result.tables.push_back(table_of_rows("Checkpoints",
                                        {{"path"},
                                         {"format"},
                                         {"tensors", cell_style::count},
                                         {"parameters", cell_style::count},
                                         {"size", cell_style::bytes},
                                         {"dtypes"}},
                                        std::move(rows)));
  result.tables.back().brief_rows = inputs.size();
}

report run(op_context& context) {
  std::vector<std::shared_ptr<model const>> inputs;
  array models;
  for (model& input : context.open_inputs()) {
    inputs.push_back(std::make_shared<model const>(std::move(input)));
    models.emplace_back(describe(inputs.back()));
  }
  report result;
  result.data.add("models", std::move(models));
  inputs.size() == 1 ? present_one(result, inputs[0], context.task().flag("all")) : present_inventory(result, inputs);
  return result;
}

}  // namespace

op_spec inspect_op() {
  return {.name = "inspect",
          .summary = "names, shapes, dtypes and metadata, from the headers alone",
          .inputs = {"FILE"},
          .takes_many = true,
          .run = run};
}

}  // namespace gpudiff
