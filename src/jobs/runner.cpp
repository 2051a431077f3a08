#include "jobs/runner.hpp"

#include <algorithm>
#include <chrono>

#include "core/text.hpp"
#include "jobs/resume.hpp"
#include "report/save.hpp"

namespace gpudiff {
namespace {

class stopwatch {
 public:
  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// An audit always runs, and itself skips the checkpoints that it knows.
bool keeps_own_history(job const& task) { return task.op->find("resume") != nullptr; }

class runner {
 public:
  runner(run_plan const& plan, run_settings const& settings, run_environment& environment)
      : plan_{plan}, settings_{settings}, environment_{environment}, records_(plan.jobs.size()) {}

  std::vector<job_record> run() {
    std::size_t finished = 0;
    for (std::size_t const i : plan_.order) {
      records_[i] = settle(plan_.jobs[i]);
      if (!settings_.dry_run) announce(plan_.jobs[i], records_[i], ++finished);
    }
    return std::move(records_);
  }

 private:
  [[nodiscard]] job_record settle(planned_job const& planned) const {
    if (environment_.watcher.stop_requested)
      return {job_status::missing, "the run was interrupted; --resume finishes it"};
    if (!planned.problem.empty()) return {job_status::error, planned.problem};
    bool inputs_are_old = true;
    for (std::size_t const earlier : planned.after) {
      if (!records_[earlier].has_report() && records_[earlier].status != job_status::planned) {
        return {job_status::skipped,
                formatted("it needs the output of job '{}', which did not finish", plan_.jobs[earlier].id)};
      }
      inputs_are_old = inputs_are_old && records_[earlier].reused;
    }
    if (auto const stored = settings_.resume && inputs_are_old && !keeps_own_history(planned.task)
                                ? recall_result(plan_, planned)
                                : std::nullopt) {
      return {.status = stored->status, .message = stored->message, .reused = true};
    }
    return settings_.dry_run ? preview(planned) : attempt(planned);
  }

  [[nodiscard]] job_record preview(planned_job const& planned) const {
    job const& task = planned.task;
    for (std::string const& input : task.inputs) {
      if (planned.after.empty() && !status_of(task.resolve(input))) {
        environment_.log(log_level::warning,
                         formatted("{}: the input {} does not exist", planned.id, task.resolve(input)));
      }
    }
    return {job_status::planned,
            formatted("{} {}{}", task.op->name, join(task.inputs, " "), task.op->writes ? " -o " + task.output() : "")};
  }

  [[nodiscard]] job_record attempt(planned_job const& planned) const {
    stopwatch const clock;
    try {
      job task = planned.task;
      bool const resumes_itself = settings_.resume && keeps_own_history(task);
      if (resumes_itself) task.options.set("resume", true);
      if (keeps_own_history(task) && task.options.find("out") == nullptr)
        task.options.set("out", absolute_path(plan_.out));
      job_outcome const outcome = execute(task, environment_);
      for (std::string const& warning : outcome.result.warnings)
        environment_.log(log_level::warning, planned.id + ": " + warning);
      job_record record{.status = outcome.result.check_failed ? job_status::failed : job_status::ok,
                        .message = outcome.result.verdict,
                        .device = outcome.device,
                        .reused = resumes_itself && outcome.bytes_read == 0,
                        .seconds = clock.seconds(),
                        .bytes_read = outcome.bytes_read};
      remember_result(plan_, planned, record, outcome.inputs);
      return record;
    } catch (std::exception const& failure) {
      if (environment_.watcher.stop_requested) return settle(planned);
      return {.status = job_status::error, .message = describe_failure(failure), .seconds = clock.seconds()};
    }
  }

  void announce(planned_job const& planned, job_record const& record, std::size_t finished) const {
    if (record.status == job_status::error)
      return environment_.log(log_level::error, planned.id + ": " + record.message);
    if (record.status == job_status::missing) return;
    environment_.log(log_level::progress, formatted("[{}/{}] {}: {}", finished, plan_.order.size(), planned.id,
                                                    record.reused ? "reused" : name_of(record.status)));
  }

  run_plan const& plan_;
  run_settings const& settings_;
  run_environment& environment_;
  std::vector<job_record> records_;
};

}  // namespace

run_result run_jobs(run_plan const& plan, run_settings const& settings, run_environment& environment) {
  stopwatch const clock;
  if (!settings.dry_run) create_folders(plan.out);
  std::vector<job_record> const records = runner{plan, settings, environment}.run();
  run_result result = summarise(plan, records, clock.seconds());
  if (settings.dry_run) {
    result.summary.notes = {"A dry run: the manifest is valid, and nothing was written."};
    result.summary.tables[0].brief_rows = records.size();
  } else {
    for (std::string const& path : plan.summaries) save_report(result.summary, path);
  }
  return result;
}

}  // namespace gpudiff
