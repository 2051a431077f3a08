#include "cli/commands.hpp"

#include "core/text.hpp"
#include "jobs/doctor.hpp"
#include "jobs/make_job.hpp"
#include "jobs/schema.hpp"

namespace gpudiff {
namespace {

int run_op(op_spec const& op, parsed_arguments const& arguments, console& terminal) {
  object fields = arguments.options;
  fields.add("op", op.name);
  fields.add("inputs", arguments.positional);
  job const task = make_job(fields, {}, {}, job_origin::command_line, terminal.environment().files);
  // It lasts until the process ends, since freeing a large one piece by piece takes a tenth of some jobs.
  static report const& result = *new report{execute_alone(task, terminal.environment()).result};
  for (std::string const& warning : result.warnings) terminal.log(log_level::warning, warning);
  terminal.show(result);
  return result.check_failed ? 1 : 0;
}

command command_of(op_spec const& op) {
  std::string usage = join(op.inputs, " ") + (op.takes_many ? "..." : "");
  if (op.writes) usage += op.default_output != nullptr ? " [-o FILE]" : " -o FILE";
  command made{op.name,
               usage,
               op.summary,
               op.options,
               [&op](parsed_arguments const& arguments, console& terminal) { return run_op(op, arguments, terminal); },
               !op.writes        ? purpose::examine
               : op.reads_tables ? purpose::components
                                 : purpose::write};
  for (option_spec const& option : common_options())
    (op.offers(option) ? made.options : made.inert_options).push_back(option);
  return made;
}

int run_doctor(parsed_arguments const& arguments, console& terminal) {
  report const result = diagnose(*terminal.environment().devices, !arguments.options["rates"].is_null());
  terminal.show(result);
  return result.check_failed ? 1 : 0;
}

int run_completion(parsed_arguments const& arguments, console& terminal) {
  std::string const shell = arguments.positional.empty() ? "bash" : join(arguments.positional, " ");
  if (shell != "bash" && shell != "zsh") fail(errc::usage, "there is no completion for '{}'; give bash or zsh", shell);
  terminal.print((shell == "zsh" ? zsh_completion : bash_completion)(all_commands()));
  return 0;
}

command printing(std::string name, std::string summary, std::string (*text)()) {
  return {std::move(name),
          "",
          std::move(summary),
          {},
          [text](parsed_arguments const& /*arguments*/, console& terminal) {
            terminal.print(text());
            return 0;
          },
          purpose::setup};
}

}  // namespace

std::vector<option_spec> command::accepted_options() const {
  std::vector<option_spec> accepted = options;
  accepted.insert(accepted.end(), inert_options.begin(), inert_options.end());
  return accepted;
}

std::vector<command> all_commands() {
  std::vector<command> commands{run_manifest_command()};
  for (op_spec const& op : all_ops()) commands.push_back(command_of(op));
  std::vector<option_spec> const doctor_options{{.name = "rates", .help = "also measure each kernel"},
                                                *find_option(common_options(), "json"),
                                                *find_option(common_options(), "quiet")};
  commands.insert(
      commands.end(),
      {submit_command(),
       collect_command(),
       {"doctor", "", "show the CPU targets and GPUs, and test each kernel on each", doctor_options, run_doctor,
        purpose::setup},
       printing("schema", "print the manifest's JSON Schema", [] { return to_indented_json(manifest_schema()); }),
       printing("man", "print the man page", [] { return man_page(all_commands()); }),
       {"completion", "[bash|zsh]", "print the completion script for a shell", {}, run_completion, purpose::setup}});
  return commands;
}

}  // namespace gpudiff
