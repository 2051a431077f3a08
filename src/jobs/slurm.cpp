#include "jobs/slurm.hpp"

#include <algorithm>
#include <ctime>
#include <random>

#include "core/text.hpp"
#include "io/atomic_file.hpp"
#include "io/paths.hpp"
#include "io/process.hpp"
#include "jobs/shards.hpp"

namespace gpudiff {
namespace {

using words = std::vector<std::string>;

/// Whatever a word holds stays one word, and is never expanded.
std::string shell_line(words line) {
  for (std::string& word : line) {
    bool const is_plain =
        !word.empty() &&
        word.find_first_not_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=/.,:") ==
            std::string::npos;
    if (!is_plain) word = "'" + replace_all(word, "'", R"('\'')") + "'";
  }
  return join(line, " ");
}

std::string script(submission const& request, bool collects) {
  words command{"exec", canonical_path("/proc/self/exe")};
  if (collects) command.emplace_back("collect");
  command.insert(command.end(), request.arguments.begin(), request.arguments.end());
  command.insert(command.end(), {"--run-id", request.run_id});
  // A task that was requeued goes on where it stopped.
  std::string const shard = formatted(R"( --shard "$SLURM_ARRAY_TASK_ID/{}" {})", request.shards,
                                      request.resume ? "--resume" : "${SLURM_RESTART_COUNT:+--resume}");
  return formatted("#!/bin/sh\n{} || exit 2\n{}{}\n", shell_line({"cd", canonical_path(".")}), shell_line(command),
                   collects ? "" : shard);
}

/// Collecting needs the same partition and account, but no GPU.
words without_gpus(words const& arguments) {
  words kept;
  for (auto next = arguments.begin(); next != arguments.end(); ++next) {
    if (!any_glob_matches({"--gres*", "--gpu*", "--*-per-gpu*", "-G*"}, *next)) {
      kept.push_back(*next);
    } else if ((*next == "-G" || (next->starts_with("--") && next->find('=') == std::string::npos)) &&
               next + 1 != arguments.end()) {
      ++next;
    }
  }
  return kept;
}

std::string script_path(manifest const& source, submission const& request, bool collects) {
  return absolute_path(join_path(run_folder(source.out, request.run_id), collects ? "collect.sh" : "shard.sh"));
}

/// Our defaults come first and our needs last, so that the user's arguments override the one and not the other.
words sbatch_command(manifest const& source, submission const& request, std::string const& array_job) {
  bool const collects = !array_job.empty();
  std::string const log = replace_all(join_path(canonical_path(source.out), "logs/" + request.run_id), "%", "%%") +
                          (collects ? "-collect.log" : "-%a.log");
  words command{"sbatch",    "--parsable",         collects ? "--job-name=gpudiff-collect" : "--job-name=gpudiff",
                "--requeue", "--open-mode=append", "--output=" + log};
  for (std::string const& argument : collects ? without_gpus(request.sbatch_arguments) : request.sbatch_arguments)
    command.push_back(argument);
  // After a failed task, a job that waits with afterok would wait for ever.
  command.push_back(collects ? "--dependency=afterany:" + array_job : formatted("--array=0-{}", request.shards - 1));
  if (collects && request.wait) command.emplace_back("--wait");
  command.push_back(script_path(source, request, collects));
  return command;
}

/// With --wait, sbatch exits as the job did, so only a missing job id means that it was not submitted.
std::string run_sbatch(words const& command, run_environment& environment) {
  process_result const result = run_process(command, environment.watcher.stop_requested);
  std::vector<std::string> const lines = split(trimmed(result.output), '\n');
  std::string id = lines.back().substr(0, lines.back().find(';'));
  if (environment.watcher.stop_requested)
    fail(errc::interrupted, "interrupted; what was submitted goes on, and scancel ends it");
  if (!is_number(id))
    fail(errc::io, "sbatch refused the job, with exit status {}: {}", result.exit_status, shell_line(command));
  return id;
}

}  // namespace

std::string new_run_id() {
  std::time_t const now = std::time(nullptr);
  std::tm utc{};
  gmtime_r(&now, &utc);
  return formatted("{}{:02}{:02}-{:02}{:02}{:02}-{:06x}", utc.tm_year + 1900, utc.tm_mon + 1, utc.tm_mday, utc.tm_hour,
                   utc.tm_min, utc.tm_sec, std::random_device{}() >> 8);
}

std::string describe_submission(manifest const& source, submission const& request) {
  return formatted("# The shards:\n{}\n{}\n# Then, with the array's job id:\n{}\n{}",
                   shell_line(sbatch_command(source, request, "")), script(request, false),
                   shell_line(sbatch_command(source, request, "ARRAY_JOB_ID")), script(request, true));
}

slurm_jobs submit(manifest const& source, submission const& request, run_environment& environment) {
  freeze_plan(source, request.run_id, request.shards, environment);
  create_folders(join_path(source.out, "logs"));
  for (bool const collects : {false, true})
    write_file_atomically(script_path(source, request, collects), script(request, collects));
  slurm_jobs jobs{run_sbatch(sbatch_command(source, request, ""), environment), {}};
  environment.log(log_level::progress, formatted("run {} is Slurm job array {}", request.run_id, jobs.array));
  jobs.collect = with_context("job array " + jobs.array + " is submitted, but not its collect",
                              [&] { return run_sbatch(sbatch_command(source, request, jobs.array), environment); });
  return jobs;
}

}  // namespace gpudiff
