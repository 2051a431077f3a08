#include "jobs/schema.hpp"

#include "core/format.hpp"
#include "ops/framework/op.hpp"

namespace gpudiff {
namespace {

/// JSON Schema patterns have no flag for ignoring case.
std::string any_case(std::string_view pattern) {
  std::string result;
  for (char const c : pattern)
    result += c >= 'a' && c <= 'z' ? formatted("[{}{}]", c, static_cast<char>(c - 'a' + 'A')) : std::string{c};
  return "^(" + result + ")$";
}

object one_of(std::string const& pattern, std::vector<std::string> const& examples) {
  return {{"type", "string"}, {"pattern", any_case(pattern)}, {"examples", examples}};
}

object schema_of_one(option_spec const& option) {
  std::string choices;
  for (std::string const& choice : option.choices) choices += "|" + choice;
  switch (option.kind) {
    case option_kind::flag: return {{"type", "boolean"}};
    case option_kind::positive_count: return {{"type", "integer"}, {"minimum", 1}};
    case option_kind::number: return {{"type", "number"}};
    case option_kind::amount: return {{"type", "number"}, {"minimum", 0}};
    case option_kind::numbers:
      return {{"type", array{"array", "string", "number"}}, {"items", object{{"type", "number"}}}, {"minItems", 1}};
    case option_kind::whole_number: return {{"type", "integer"}, {"minimum", 0}};
    case option_kind::byte_size:
      return {{"type", array{"number", "string"}},
              {"minimum", 1},
              {"pattern", any_case("[0-9.e]+ ?([kmgt](i?b)?|b)?")},
              {"examples", array{"5GB"}}};
    case option_kind::choice: return one_of(choices.substr(1), option.choices);
    case option_kind::device: return one_of("auto|cpu|cuda(:[0-9]+)?", {"auto", "cpu", "cuda"});
    case option_kind::float_dtype:
      return one_of(
          "(torch[.])?((f|fp|float)(16|32|64)|b(f|float)16|float|half|single|double|((f|fp|float)8_?)?(e4m3(fn)?|e5m2)"
          ")" +
              choices,
          {"f32", "f16", "bf16", "f64", "f8_e4m3", "f8_e5m2"});
    case option_kind::text: return {{"type", "string"}};
    case option_kind::input_path:
    case option_kind::output_path: break;
  }
  return {{"type", "string"}, {"minLength", 1}};
}

object schema_of(option_spec const& option) {
  object const one = schema_of_one(option);
  array forms{one, object{{"type", "null"}}};
  if (option.repeatable) forms.emplace_back(object{{"type", "array"}, {"items", one}});
  return {{"description", option.help}, {"anyOf", std::move(forms)}};
}

void add_options(object& properties, std::vector<option_spec> const& options, bool by_reference) {
  for (option_spec const& option : options) {
    value const schema = by_reference ? object{{"$ref", "#/$defs/" + option.name}} : schema_of(option);
    properties.set(option.name, schema);
    for (std::string const& alias : option.aliases) properties.set(alias, schema);
  }
}

object closed_object(object properties, std::vector<std::string> const& required) {
  return {{"type", "object"},
          {"required", required},
          {"additionalProperties", false},
          {"properties", std::move(properties)}};
}

object schema_of(op_spec const& op) {
  object const path{{"type", "string"}, {"minLength", 1}};
  object list{{"type", "array"}, {"items", path}, {"minItems", op.inputs.size()}};
  if (!op.takes_many) list.add("maxItems", op.inputs.size());
  object properties{{"op", one_of(op.name, {op.name})},
                    {"id", object{{"type", array{"string", "integer"}},
                                  {"pattern", "^[^/]+$"},
                                  {"not", object{{"enum", array{"summary", "plan"}}}}}},
                    {"inputs", op.inputs.size() == 1 ? object{{"anyOf", array{path, list}}} : list}};
  add_options(properties, op.options, false);
  add_options(properties, common_options(), true);
  object schema = closed_object(std::move(properties), op.has_input_options ? std::vector<std::string>{"op"}
                                                                            : std::vector<std::string>{"op", "inputs"});
  schema.add("description", op.summary);
  return schema;
}

}  // namespace

value manifest_schema() {
  object definitions;
  object defaults;
  array jobs;
  add_options(definitions, common_options(), false);
  add_options(defaults, common_options(), true);
  for (op_spec const& op : all_ops()) {
    jobs.emplace_back(schema_of(op));
    add_options(defaults, op.options, false);
  }
  definitions.add("jobs", object{{"type", "array"}, {"items", object{{"anyOf", std::move(jobs)}}}});
  object const job_list{{"$ref", "#/$defs/jobs"}};
  object const whole = closed_object({{"$schema", object{{"type", "string"}}},
                                      {"out", object{{"type", "string"}, {"description", "the folder for reports"}}},
                                      {"defaults", closed_object(std::move(defaults), {})},
                                      {"jobs", job_list}},
                                     {"jobs"});
  return object{{"$schema", "https://json-schema.org/draft/2020-12/schema"},
                {"title", "gpudiff manifest"},
                {"anyOf", array{whole, job_list}},
                {"$defs", std::move(definitions)}};
}

}  // namespace gpudiff
