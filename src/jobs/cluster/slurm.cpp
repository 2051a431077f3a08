#include "jobs/cluster/slurm.hpp"

#include <ctime>
#include <random>

#include "core/text.hpp"
#include "io/atomic_file.hpp"
#include "io/paths.hpp"
#include "io/process.hpp"
#include "jobs/cluster/sbatch_arguments.hpp"
#include "jobs/cluster/shards.hpp"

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
  constexpr char const* if_requeued = R"sh($([ "${SLURM_RESTART_COUNT:-0}" -gt 0 ] && echo --resume))sh";
  std::string const shard =
      formatted(R"( --shard "$SLURM_ARRAY_TASK_ID/{}" {})", request.shards, request.resume ? "--resume" : if_requeued);
  return formatted("#!/bin/sh\n{} || exit 2\n{}{}\n", shell_line({"cd", canonical_path(".")}), shell_line(command),
                   collects ? "" : shard);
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
  sbatch_arguments const sorted = sort_sbatch_arguments(request.sbatch_arguments);
  for (std::string const& argument : collects ? sorted.for_collect : sorted.for_shards) command.push_back(argument);
  // After a failed task, a job that waits with afterok would wait for ever.
  command.push_back(collects ? "--dependency=afterany:" + array_job
                             : formatted("--array=0-{}{}", request.shards - 1, sorted.throttle));
  if (collects && request.wait) command.emplace_back("--wait");
  command.push_back(script_path(source, request, collects));
  return command;
}

/// sbatch says only that the array is invalid.
void explain_array_limit(unsigned shards, run_environment& environment) {
  std::string const limit{
      trimmed(run_process({"sh", "-c", "scontrol show config 2>/dev/null | sed -n 's/^MaxArraySize *= *//p'"},
                          environment.watcher.stop_requested)
                  .output)};
  if (is_number(limit) && shards > std::stoull(limit))
    fail(errc::usage, "--shards {} is past this cluster's MaxArraySize of {}; ask for fewer", shards, limit);
}

/// With --wait, sbatch exits as the job did, so only a missing job id means that it was not submitted.
std::string run_sbatch(words const& command, unsigned tasks, run_environment& environment) {
  process_result const result = run_process(command, environment.watcher.stop_requested);
  std::vector<std::string> const lines = split(trimmed(result.output), '\n');
  std::string id = lines.back().substr(0, lines.back().find(';'));
  if (environment.watcher.stop_requested)
    fail(errc::interrupted, "interrupted; what was submitted goes on, and scancel ends it");
  if (is_number(id)) return id;
  if (result.exit_status == 0)
    fail(errc::io, "sbatch gave no job id, so see with squeue whether the job is queued: {}", shell_line(command));
  explain_array_limit(tasks, environment);
  fail(errc::io, "sbatch refused the job, with exit status {}: {}", result.exit_status, shell_line(command));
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
  slurm_jobs jobs{run_sbatch(sbatch_command(source, request, ""), request.shards, environment), {}};
  environment.log(log_level::progress, formatted("run {} is Slurm job array {}", request.run_id, jobs.array));
  jobs.collect = with_context("job array " + jobs.array + " is submitted, but not its collect",
                              [&] { return run_sbatch(sbatch_command(source, request, jobs.array), 0, environment); });
  return jobs;
}

}  // namespace gpudiff
