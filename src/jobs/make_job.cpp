#include "jobs/make_job.hpp"

#include <set>

#include "core/error.hpp"
#include "core/json.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "formats/containers.hpp"
#include "io/paths.hpp"
#include "jobs/path_patterns.hpp"
#include "report/save.hpp"

namespace gpudiff {
namespace {

void add_option_names(std::vector<std::string>& names, std::vector<option_spec> const& options) {
  for (option_spec const& option : options) names.push_back(option.name);
}

[[noreturn]] void fail_unknown_key(op_spec const& op, std::string const& key) {
  std::vector<std::string> names{"id", "op", "inputs"};
  add_option_names(names, op.options);
  add_option_names(names, common_options());
  fail(errc::usage, "unknown key '{}' for {}{}", key, op.name, suggestion(canonical_key(key), names));
}

value const& field(object const& fields, std::string_view name) {
  for (member const& entry : fields) {
    if (canonical_key(entry.key) == name) return entry.content;
  }
  return fields[name];
}

op_spec const& op_of(object const& fields) {
  value const& name = field(fields, "op");
  if (name.if_text() != nullptr) return op_named(name.text());
  if (!name.is_null()) fail(errc::usage, "'op' must be an op's name, not {}", to_json(name));
  std::vector<std::string> const keys = vector_from(fields, &member::key);
  fail(errc::usage, "'op' is missing{}", keys.empty() ? "" : formatted("; the job has only {}", join(keys, ", ")));
}

/// On a reading op, --output is one more report.
void settle_output(job& task) {
  value const output = task.option("output");
  if (task.op->writes && output.is_null() && task.op->default_output == nullptr) {
    fail(errc::usage, "{} needs an output: give -o FILE, or \"output\" in a manifest", task.op->name);
  }
  if (task.op->writes || output.is_null()) return;
  array reports = task.option("report").items();
  reports.push_back(output);
  task.options.set("report", std::move(reports));
  task.options.erase("output");
}

void settle_paths(job& task, job_origin origin) {
  auto const settled = [&](std::string const& given, option_kind kind) {
    std::string const path = origin == job_origin::manifest ? expand_variables(given) : given;
    return kind == option_kind::input_path ? task.files->admit(path) : local_output(path);
  };
  for (std::string& input : task.inputs) input = settled(input, option_kind::input_path);
  for (member const& entry : object{task.options}) {
    option_kind const kind = task.op->find(entry.key)->kind;
    if (kind != option_kind::input_path && kind != option_kind::output_path) continue;
    array paths;
    for (value const& path : entry.content.items()) paths.emplace_back(settled(path.text(), kind));
    task.options.set(entry.key,
                     entry.content.if_array() != nullptr ? value{paths} : value{settled(entry.content.text(), kind)});
  }
}

}  // namespace

void require_input_count(job const& task) {
  op_spec const& op = *task.op;
  if (task.inputs.size() == op.inputs.size() || (op.takes_many && task.inputs.size() > op.inputs.size())) return;
  fail(errc::usage, "{} takes {}{} ({}), but has {}", op.name, op.takes_many ? "at least " : "",
       counted(op.inputs.size(), "input"), join(op.inputs, " "), task.inputs.size());
}

job make_job(object const& fields, object const& defaults, std::string const& folder, job_origin origin,
             std::shared_ptr<store const> files) {
  job task{.op = &op_of(fields), .inputs = {}, .folder = folder, .options = {}, .files = std::move(files)};
  std::set<std::string> given;
  for (auto const& [key, content] : fields) {
    std::string const name = canonical_key(key);
    option_spec const* const option = task.op->find(name);
    if (option == nullptr && name != "op" && name != "inputs" && name != "id") fail_unknown_key(*task.op, key);
    if (!given.insert(option != nullptr ? option->name : name).second) fail(errc::usage, "'{}' is given twice", key);
    if (content.is_null()) continue;  // It also switches a default off.
    with_context(origin == job_origin::manifest ? key : "--" + replace_all(key, "_", "-"), [&, &content = content] {
      if (name == "inputs")
        task.inputs = normalise({.name = name, .kind = option_kind::input_path, .repeatable = true}, content).texts();
      if (option != nullptr) task.options.add(option->name, normalise(*option, content));
    });
  }
  for (member const& entry : defaults) {
    option_spec const* const option = task.op->find(entry.key);
    if (option == nullptr || entry.content.is_null() || !given.insert(option->name).second) continue;
    task.options.add(option->name,
                     with_context("defaults." + entry.key, [&] { return normalise(*option, entry.content); }));
  }
  settle_paths(task, origin);
  if (task.op->prepare != nullptr) task.op->prepare(task);
  require_input_count(task);
  settle_output(task);
  return task;
}

void check_defaults(object const& defaults) {
  std::vector<std::string> names;
  add_option_names(names, common_options());
  for (op_spec const& op : all_ops()) add_option_names(names, op.options);
  for (member const& entry : defaults) {
    bool valid = false;
    std::string problem = formatted("unknown key '{}'{}", entry.key, suggestion(canonical_key(entry.key), names));
    for (op_spec const& op : all_ops()) {
      option_spec const* const option = op.find(entry.key);
      if (option == nullptr) continue;
      try {
        if (!entry.content.is_null()) normalise(*option, entry.content);
        valid = true;
      } catch (error const& cause) {
        problem = formatted("{}: {}", entry.key, cause.what());
      }
    }
    if (!valid) fail(errc::usage, "defaults: {}", problem);
  }
}

std::string local_output(std::string path) {
  if (has_scheme(path))
    fail(errc::usage, "{}: outputs and reports stay local; write to a file here, and upload that",
         without_secrets(path));
  return path;
}

void check_written_paths(job const& task) {
  if (task.op->writes) require_writable_format(task.output());
  for (std::string const& path : task.option("report").texts()) {
    if (kind_of_report(path) == report_kind::junit && (task.op->is_check == nullptr || !task.op->is_check(task)))
      fail(errc::usage, "{}: JUnit reports are for what passes or fails: an audit, diff --check or a manifest", path);
  }
  std::set<std::string> seen;
  for (std::string const& path : task.written_paths()) {
    if (!seen.insert(canonical_path(local_output(path))).second)
      fail(errc::usage, "{}: it is named twice as an output", path);
    if (seen.size() > 1 && task.writes_folder() &&
        holds(canonical_path(task.resolve(task.output())), canonical_path(path)))
      fail(errc::usage, "{}: the output folder {} is replaced as a whole; put the report elsewhere", path,
           task.output());
  }
}

}  // namespace gpudiff
