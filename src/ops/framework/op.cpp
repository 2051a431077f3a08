#include "ops/framework/op.hpp"

#include "core/error.hpp"
#include "core/text.hpp"
#include "formats/folders/folder.hpp"
#include "io/paths.hpp"
#include "ops/framework/declarations.hpp"
#include "report/save.hpp"

namespace gpudiff {

option_spec const* op_spec::find(std::string_view key) const {
  option_spec const* const own = find_option(options, key);
  return own != nullptr ? own : find_option(common_options(), key);
}

bool op_spec::offers(option_spec const& option) const {
  if (option.name == "output" || option.name == "force" || option.name == "dry_run") return writes;
  if (option.name == "override") return writes || find("adapter") != nullptr;
  if (option.name == "parts") return !keeps_history;
  if (option.name == "tables") return reads_tables;
  return option.name != "device" || !ignores_device;
}

value const& job::option(std::string_view name) const {
  if (value const* given = options.find(name)) return *given;
  option_spec const* const declared = op->find(name);
  if (declared == nullptr) throw std::logic_error{formatted("{} has no option {}", op->name, name)};
  return declared->fallback;
}

std::vector<std::string> job::further_inputs() const {
  std::vector<std::string> paths;
  for (option_spec const& declared : op->options) {
    if (declared.is_checkpoint && options.find(declared.name) != nullptr)
      paths.push_back(options[declared.name].text());
  }
  return paths;
}

std::string job::resolve(std::string_view path) const {
  return is_remote(path) ? std::string{path} : join_path(folder, path);
}

std::string job::output() const {
  if (!op->writes) return {};
  return option("output").is_null() && op->default_output != nullptr ? op->default_output(*this)
                                                                     : option("output").text();
}

bool job::writes_folder() const { return names_folder(output()); }

std::vector<std::string> job::written_paths() const {
  std::vector<std::string> paths;
  if (op->writes) paths.push_back(resolve(output()));
  for (std::string const& path : option("report").texts()) paths.push_back(resolve(path));
  return paths;
}

std::vector<op_spec> const& all_ops() {
  static std::vector<op_spec> const ops = [] {
    std::vector<op_spec> declared{inspect_op(), stats_op(),   diff_op(),   fingerprint_op(), audit_op(),
                                  lineage_op(), delta_op(),   apply_op(),  cast_op(),        prune_op(),
                                  extract_op(), replace_op(), remove_op(), transplant_op(),  merge_op()};
    for (op_spec& op : declared) {
      if (op.writes) op.options.push_back(shard_size_option());
    }
    return declared;
  }();
  return ops;
}

op_spec const& op_named(std::string_view name) {
  std::string const wanted = lower_case(trimmed(name));
  std::vector<std::string> names;
  for (op_spec const& op : all_ops()) {
    if (op.name == wanted) return op;
    names.push_back(op.name);
  }
  fail(errc::usage, "unknown op '{}' (the ops are {}){}", name, join(names, ", "), suggestion(name, names));
}

std::vector<std::string> models_among_inputs(job const& task, store const& files) {
  std::vector<std::string> paths;
  for (std::string const& input : task.inputs) {
    std::vector<std::string> const names = unrelated_models_in(files, task.resolve(input));
    if (names.empty()) paths.push_back(input);
    for (std::string const& name : names) paths.push_back(join_path(input, name));
  }
  return paths;
}

bool writes_page(job const& task) {
  std::vector<std::string> const paths = task.option("report").texts();
  return std::ranges::any_of(paths, [](std::string const& path) { return kind_of_report(path) == report_kind::page; });
}

}  // namespace gpudiff
