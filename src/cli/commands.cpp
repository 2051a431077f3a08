#include "cli/commands.hpp"

#include "core/text.hpp"
#include "jobs/make_job.hpp"
#include "jobs/runner.hpp"
#include "jobs/schema.hpp"
#include "report/save.hpp"

namespace gpudiff {
namespace {

int run_op(op_spec const& op, parsed_arguments const& arguments, console& terminal) {
  object fields = arguments.options;
  fields.add("op", op.name);
  fields.add("inputs", arguments.positional);
  job const task = make_job(fields, {}, {}, job_origin::command_line);
  report const result = execute(task, terminal.environment()).result;
  for (std::string const& warning : result.warnings) terminal.log(log_level::warning, warning);
  terminal.show(result);
  return result.check_failed ? 1 : 0;
}

command command_of(op_spec const& op) {
  std::vector<option_spec> options = op.options;
  options.insert(options.end(), common_options().begin(), common_options().end());
  std::string usage = join(op.inputs, " ") + (op.takes_many ? "..." : "");
  if (op.writes) usage += op.default_output != nullptr ? " [-o FILE]" : " -o FILE";
  return {op.name, usage, op.summary, options,
          [&op](parsed_arguments const& arguments, console& terminal) { return run_op(op, arguments, terminal); }};
}

std::vector<option_spec> manifest_options() {
  std::vector<option_spec> options{
      {.name = "manifest",
       .kind = option_kind::input_path,
       .placeholder = "FILE",
       .help = "the jobs to run; - is standard input"},
      {.name = "out",
       .kind = option_kind::output_path,
       .placeholder = "DIR",
       .help = "the folder for reports, in place of the manifest's"},
      {.name = "resume", .help = "reuse finished results whose inputs, options and outputs are unchanged"},
      {.name = "dry_run", .help = "check the manifest and list its jobs"},
      {.name = "report",
       .kind = option_kind::output_path,
       .placeholder = "FILE",
       .help = "also write the summary",
       .repeatable = true}};
  for (option_spec const& option : common_options()) {
    if (option.name != "output" && find_option(options, option.name) == nullptr) options.push_back(option);
  }
  return options;
}

int run_manifest_file(parsed_arguments const& arguments, console& terminal) {
  std::vector<option_spec> const declared = manifest_options();
  object given;
  for (member const& entry : arguments.options) {
    given.add(entry.key, with_context("--" + entry.key,
                                      [&] { return normalise(*find_option(declared, entry.key), entry.content); }));
  }
  if (!arguments.positional.empty())
    fail(errc::usage, "unexpected argument '{}' beside --manifest", arguments.positional[0]);
  if (given["manifest"].is_null()) fail(errc::usage, "name an op, or give --manifest FILE; --help lists the ops");
  object overrides = given;
  for (char const* own : {"manifest", "out", "resume", "dry_run", "report"}) overrides.erase(own);

  manifest source = read_manifest(given["manifest"].text(), overrides);
  if (!given["out"].is_null()) source.out = given["out"].text();
  source.summaries = given["report"].texts();
  run_settings const settings{.resume = given["resume"].is_true(), .dry_run = given["dry_run"].is_true()};
  run_result const result = run_jobs(plan_run(source), settings, terminal.environment());
  terminal.show(result.summary);
  return result.exit_status;
}

int print_schema(parsed_arguments const& /*arguments*/, console& terminal) {
  terminal.print(to_indented_json(manifest_schema()));
  return 0;
}

}  // namespace

std::vector<command> all_commands() {
  std::vector<command> commands{{"", "--manifest FILE", "run many jobs", manifest_options(), run_manifest_file}};
  for (op_spec const& op : all_ops()) commands.push_back(command_of(op));
  commands.push_back({"schema", "", "print the manifest's JSON Schema", {}, print_schema});
  return commands;
}

}  // namespace gpudiff
