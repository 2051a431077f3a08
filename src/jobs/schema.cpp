#include "jobs/schema.hpp"

#include "core/format.hpp"
#include "core/text.hpp"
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
  object schema{{"description", option.help}, {"anyOf", std::move(forms)}};
  if (!option.fallback.is_null()) schema.add("default", option.fallback);
  return schema;
}

/// The keys of an object. Editors and the Python package offer its `properties`; a pattern is only accepted.
class key_set {
 public:
  explicit key_set(object own = {}) : offered_{std::move(own)} {}

  void add(option_spec const& option, value const& schema, bool is_offered = true) {
    if (is_offered) {
      offered_.set(option.name, schema);
    } else {
      accept(option.name, schema);
    }
    for (std::string const& alias : option.aliases) accept(alias, schema);
  }

  [[nodiscard]] object closed(std::vector<std::string> const& required) const {
    object schema{
        {"type", "object"}, {"required", required}, {"additionalProperties", false}, {"properties", offered_}};
    if (!accepted_.empty()) schema.add("patternProperties", accepted_);
    return schema;
  }

 private:
  void accept(std::string const& key, value const& schema) { accepted_.set("^" + key + "$", schema); }

  object offered_, accepted_;
};

object reference_to(std::string const& name) { return {{"$ref", "#/$defs/" + name}}; }

object schema_of(op_spec const& op) {
  object const path{{"type", "string"}, {"minLength", 1}};
  object list{{"type", "array"}, {"items", path}, {"minItems", op.inputs.size()}};
  if (!op.takes_many) list.add("maxItems", op.inputs.size());
  object inputs = op.inputs.size() == 1 ? object{{"anyOf", array{path, list}}} : list;
  inputs.add("title", join(op.inputs, " ") + (op.takes_many ? "..." : ""));
  key_set keys{object{{"op", one_of(op.name, {op.name})},
                      {"id", object{{"type", array{"string", "integer"}},
                                    {"pattern", "^[^/]+$"},
                                    {"not", object{{"enum", array{"summary", "plan"}}}}}},
                      {"inputs", inputs}}};
  for (option_spec const& option : op.options) keys.add(option, schema_of(option));
  for (option_spec const& option : common_options()) keys.add(option, reference_to(option.name), op.offers(option));
  object schema =
      keys.closed(op.has_input_options ? std::vector<std::string>{"op"} : std::vector<std::string>{"op", "inputs"});
  schema.add("description", op.summary);
  return schema;
}

}  // namespace

value manifest_schema() {
  object definitions;
  key_set defaults;
  array jobs;
  for (option_spec const& option : common_options()) {
    definitions.add(option.name, schema_of(option));
    defaults.add(option, reference_to(option.name));
  }
  for (op_spec const& op : all_ops()) {
    jobs.emplace_back(schema_of(op));
    for (option_spec option : op.options) {
      option.fallback = {};  // It differs between ops.
      defaults.add(option, schema_of(option));
    }
  }
  definitions.add("jobs", object{{"type", "array"}, {"items", object{{"anyOf", std::move(jobs)}}}});
  object const job_list = reference_to("jobs");
  object const whole = key_set{
      object{{"$schema", object{{"type", "string"}}},
             {"out", object{{"type", "string"}, {"description", "the folder for reports"}}},
             {"defaults", defaults.closed({})},
             {"jobs",
              job_list}}}.closed({"jobs"});
  return object{{"$schema", "https://json-schema.org/draft/2020-12/schema"},
                {"title", "gpudiff manifest"},
                {"anyOf", array{whole, job_list}},
                {"$defs", std::move(definitions)}};
}

}  // namespace gpudiff
