#include "cli/commands.hpp"

#include "core/text.hpp"
#include "io/paths.hpp"
#include "jobs/cluster/balance.hpp"
#include "jobs/cluster/shards.hpp"
#include "jobs/cluster/slurm.hpp"
#include "jobs/make_job.hpp"
#include "jobs/runner.hpp"

namespace gpudiff {
namespace {

using enum option_kind;

option_spec resume_option() {
  return {.name = "resume", .help = "reuse finished results whose inputs, options and outputs are unchanged"};
}

/// A command's own options, then those of all three, then the common ones, which become defaults for the jobs.
std::vector<option_spec> with_shared_options(std::vector<option_spec> options) {
  options.insert(options.begin(), {{"manifest", input_path, "FILE", "the jobs; - is standard input"},
                                   {"out", output_path, "DIR", "the folder for reports, in place of the manifest's"},
                                   {"run_id", text, "ID", "names one sharded run, such as tonight's"},
                                   {.name = "report",
                                    .kind = output_path,
                                    .placeholder = "FILE",
                                    .help = "also write the summary",
                                    .repeatable = true}});
  for (option_spec const& option : common_options()) {
    if (option.name != "output" && option.name != "dry_run" && find_option(options, option.name) == nullptr)
      options.push_back(option);
  }
  return options;
}

struct invocation {
  object given;
  manifest source;
};

invocation read_invocation(parsed_arguments const& arguments, std::vector<option_spec> const& declared,
                           run_environment const& environment) {
  object given;
  object overrides;
  for (member const& entry : arguments.options) {
    given.add(entry.key, with_context("--" + entry.key,
                                      [&] { return normalise(*find_option(declared, entry.key), entry.content); }));
    bool const is_for_jobs =
        find_option(common_options(), entry.key) != nullptr && entry.key != "report" && entry.key != "dry_run";
    if (is_for_jobs)
      overrides.add(entry.key, entry.key == "tables" ? absolute_path(entry.content.text()) : given[entry.key]);
  }
  if (given["manifest"].is_null()) fail(errc::usage, "name an op, or give --manifest FILE; --help lists the ops");
  manifest source = read_manifest(given["manifest"].text(), environment.files, overrides);
  if (!given["out"].is_null()) source.out = local_output(given["out"].text());
  for (std::string const& path : given["report"].texts()) source.summaries.push_back(local_output(path));
  return {std::move(given), std::move(source)};
}

template <typename Run>
command make_command(command made, Run run, bool takes_more = false) {
  made.options = with_shared_options(made.options);
  made.run = [declared = made.options, takes_more, run](parsed_arguments const& arguments, console& terminal) {
    if (!takes_more && !arguments.positional.empty())
      fail(errc::usage, "unexpected argument '{}' beside --manifest", without_secrets(arguments.positional[0]));
    return run(read_invocation(arguments, declared, terminal.environment()), arguments, terminal);
  };
  return made;
}

int show(run_result const& result, console& terminal) {
  terminal.show(result.summary);
  return result.exit_status;
}

int run_manifest_file(invocation const& call, parsed_arguments const& /*arguments*/, console& terminal) {
  run_settings settings{.resume = call.given["resume"].is_true(),
                        .dry_run = call.given["dry_run"].is_true(),
                        .run_id = call.given["run_id"].text()};
  run_environment& environment = terminal.environment();
  if (call.given["shard"].is_null()) return show(run_jobs(plan_run(call.source), settings, environment), terminal);

  shard_choice const shard = parse_shard(call.given["shard"].text());
  settings.shard = shard.index;
  if (settings.dry_run) {
    run_plan plan = plan_run(call.source);
    assign_shards(plan, shard.count);
    return show(run_jobs(plan, settings, environment), terminal);
  }
  if (settings.run_id.empty()) settings.run_id = join_unnamed_run(call.source, shard, settings.resume);
  run_result const result =
      run_jobs(freeze_plan(call.source, settings.run_id, shard.count, environment), settings, environment);
  if (!environment.watcher.stop_requested) mark_shard_finished(call.source.out, settings.run_id, shard.index);
  return show(result, terminal);
}

int collect(manifest const& source, std::string const& run_id, console& terminal) {
  return show(collect_results(plan_to_collect(source, run_id), run_id), terminal);
}

/// The options that the shards and the collect need too, as arguments again.
std::vector<std::string> forwarded(object const& given) {
  std::vector<std::string> arguments;
  for (auto const& [key, content] : given) {
    if (any_glob_matches({"shards", "wait", "dry_run", "resume", "run_id", "json"}, key)) continue;
    for (value const& item : content.if_array() != nullptr ? content.items() : array{content}) {
      arguments.push_back(formatted("{}={}", flag_of(key), plain_text(item)));
    }
  }
  return arguments;
}

int submit_manifest(invocation const& call, parsed_arguments const& arguments, console& terminal) {
  object const& given = call.given;
  if (given["shards"].is_null()) fail(errc::usage, "submit needs --shards N");
  if (!is_regular_file(call.source.path))
    fail(errc::usage, "submit needs the manifest as a file, which the nodes can read");
  submission const request{given["run_id"].is_null() ? new_run_id() : given["run_id"].text(),
                           static_cast<unsigned>(given["shards"].if_count().value_or(1)),
                           forwarded(given),
                           given["resume"].is_true(),
                           arguments.positional,
                           given["wait"].is_true()};
  if (given["dry_run"].is_true()) {
    plan_run(call.source);
    terminal.print(describe_submission(call.source, request));
    return 0;
  }
  slurm_jobs const jobs = submit(call.source, request, terminal.environment());
  if (request.wait) {
    manifest source = call.source;
    source.summaries.clear();  // The collect job has written them, and a workbook would be added to twice.
    return collect(source, request.run_id, terminal);
  }
  report submitted;
  submitted.data = {
      {"schema", 1}, {"run_id", request.run_id}, {"array_job", jobs.array}, {"collect_job", jobs.collect}};
  submitted.verdict =
      formatted("Submitted run {}: job array {}, then collect {}", request.run_id, jobs.array, jobs.collect);
  submitted.notes = {"Logs and reports go to " + call.source.out};
  terminal.show(submitted);
  return 0;
}

}  // namespace

command run_manifest_command() {
  return make_command({"",
                       "--manifest FILE",
                       "run many jobs",
                       {resume_option(),
                        {"shard", text, "I/N", "run only shard I, from 0, of N"},
                        {.name = "dry_run", .help = "check the manifest and list its jobs"}},
                       {}},
                      run_manifest_file);
}

command collect_command() {
  return make_command({"collect", "--manifest FILE", "write the summary from what the shards left", {}, {}},
                      [](invocation const& call, parsed_arguments const& /*arguments*/, console& terminal) {
                        return collect(call.source, call.given["run_id"].text(), terminal);
                      });
}

command submit_command() {
  return make_command({"submit",
                       "--manifest FILE --shards N",
                       "run it as a Slurm job array; after --, arguments go to sbatch",
                       {{"shards", positive_count, "N", "the number of tasks"},
                        {.name = "wait", .help = "wait, and exit as a local run would"},
                        resume_option(),
                        {.name = "dry_run", .help = "print the scripts and the sbatch commands"}},
                       {}},
                      submit_manifest, /*takes_more=*/true);
}

}  // namespace gpudiff
