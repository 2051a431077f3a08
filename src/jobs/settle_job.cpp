#include "jobs/settle_job.hpp"

#include <algorithm>

#include "core/stopwatch.hpp"
#include "core/text.hpp"
#include "io/paths.hpp"
#include "jobs/resume.hpp"
#include "jobs/teams.hpp"

namespace gpudiff {
namespace {

job_record preview(run_state const& run, planned_job const& planned) {
  job const& task = planned.task;
  for (std::string const& input : task.inputs) {
    if (planned.after.empty() && !task.files->status(task.resolve(input))) {
      run.environment.log(log_level::warning,
                          formatted("{}: the input {} does not exist", planned.id, task.resolve(input)));
    }
  }
  return {job_status::planned,
          formatted("{} {}{}", task.op->name, join(task.inputs, " "), task.op->writes ? " -o " + task.output() : "")};
}

/// Where only a digest tells that a file is the same, taking it pays only in a run that resumes, and not for a job that
/// reads no more than headers.
bool may_read_for_proof(run_state const& run, job const& task) { return run.settings.resume && reads_values(task); }

/// If not, `result` says why.
bool needs_running(run_state const& run, planned_job const& planned, stored_result& result) {
  if (!planned.problem.empty()) fail(errc::io, "{}", planned.problem);
  bool may_reuse = run.settings.resume && !planned.task.op->keeps_history;
  for (std::size_t const earlier : planned.after) {
    if (!run.records[earlier].has_report() && run.records[earlier].status != job_status::planned) {
      result.record = {job_status::skipped,
                       formatted("it needs the output of job '{}', which did not finish", run.plan.jobs[earlier].id)};
      return false;
    }
    may_reuse = may_reuse && run.records[earlier].reused;
  }
  if (auto const stored = may_reuse ? recall_result(run.plan, planned, recall_purpose::reuse) : std::nullopt;
      stored && stored->record.has_report()) {
    result.record = {.status = stored->record.status, .message = stored->record.message, .reused = true};
    result.evidence = stored->evidence;
    result.is_recalled = true;
  } else if (run.settings.dry_run) {
    result.record = preview(run, planned);
  } else {
    return true;
  }
  return false;
}

void run_planned(run_state const& run, planned_job const& planned, unsigned threads, job_setting& setting,
                 std::shared_ptr<store const> const& files, stored_result& result) {
  job task = planned.task;
  task.files = files;
  task.options.set("threads", threads);
  bool const resumes_itself = run.settings.resume && task.op->keeps_history;
  if (resumes_itself) task.options.set("resume", true);
  if (task.op->keeps_history && task.options.find("out") == nullptr)
    task.options.set("out", absolute_path(run.plan.out));
  job_outcome const outcome = execute(task, run.environment, run.settings.resume, setting);
  for (std::string const& warning : outcome.result.warnings)
    run.environment.log(log_level::warning, planned.id + ": " + warning);
  result.record = {outcome.result.check_failed ? job_status::failed : job_status::ok, outcome.result.verdict,
                   outcome.device, resumes_itself && setting.bytes_read == 0};
}

}  // namespace

std::optional<job_record> settle_job(run_state const& run, planned_job const& planned, unsigned threads,
                                     job_setting& setting) {
  stopwatch const clock;
  job_record interrupted{job_status::missing, "the run was interrupted; --resume finishes it"};
  if (run.environment.watcher.stop_requested) return interrupted;
  stored_result result{{}, run.settings.run_id};
  std::optional<output_claim> claim;
  auto const observer =
      std::make_shared<observed_store const>(planned.task.files, may_read_for_proof(run, planned.task));
  try {
    if (needs_running(run, planned, result)) {
      claim.emplace(run.plan, planned);
      run_planned(run, planned, threads, setting, observer, result);
    }
  } catch (shared_scan_failed const&) {
    return std::nullopt;
  } catch (std::exception const& failure) {
    if (run.environment.watcher.stop_requested) return interrupted;
    result.record = {job_status::error, describe_failure(failure)};
  }
  if (claim || result.record.status == job_status::error)
    result.record.seconds =
        std::max(0.0, clock.seconds() - (setting.team != nullptr ? setting.team->seconds_lent() : 0));
  result.record.bytes_read = setting.bytes_read;
  try {
    if (!result.is_recalled) result.evidence = observer->observations();
    bool const is_news = result.record.has_report() && !result.record.reused;
    if (!run.settings.dry_run && (is_news || run.settings.shard))
      remember_result(run.plan, planned, result, may_read_for_proof(run, planned.task));
  } catch (std::exception const& failure) {
    if (result.record.has_report()) return job_record{job_status::error, describe_failure(failure)};
  }
  return result.record;
}

}  // namespace gpudiff
