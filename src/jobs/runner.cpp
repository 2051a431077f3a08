#include "jobs/runner.hpp"

#include <algorithm>
#include <condition_variable>

#include "core/parallel.hpp"
#include "core/stopwatch.hpp"
#include "core/text.hpp"
#include "engine/engine.hpp"
#include "io/paths.hpp"
#include "jobs/resume.hpp"
#include "report/save.hpp"

namespace gpudiff {
namespace {

class runner {
 public:
  runner(run_plan const& plan, std::vector<std::size_t> const& order, run_settings const& settings,
         run_environment& environment)
      : plan_{plan},
        order_{order},
        settings_{settings},
        environment_{environment},
        records_(plan.jobs.size()),
        is_settled_(plan.jobs.size()) {
    for (std::size_t const i : order) budget_ = std::max(budget_, threads_allowed(plan.jobs[i].task));
    free_threads_ = budget_;
  }

  std::vector<job_record> run() {
    run_on_threads(static_cast<unsigned>(std::min<std::size_t>(budget_, order_.size())), [this](unsigned /*thread*/) {
      while (auto const taken = take_next())
        finish(taken->first, taken->second, settle(plan_.jobs[taken->first], taken->second));
    });
    return std::move(records_);
  }

 private:
  [[nodiscard]] unsigned threads_allowed(job const& task) const {
    return static_cast<unsigned>(task.option("threads").if_count().value_or(environment_.cpus));
  }

  [[nodiscard]] unsigned threads_for(job const& task) const {
    constexpr std::uint64_t small_bytes = 8 << 20;
    std::uint64_t const bytes = settings_.dry_run ? 0 : bytes_on_disk(task);
    if (bytes < small_bytes) return 1;
    std::string const& device = task.option("device").text();
    bool const takes_any_gpu =
        device == "cuda" || (device == "auto" && bytes >= engine::least_gpu_bytes && reads_values(task));
    unsigned const gpus =
        takes_any_gpu && order_.size() > 1 ? static_cast<unsigned>(environment_.devices.cuda().devices) : 1;
    return std::clamp(budget_ / std::max(1U, gpus), 1U, threads_allowed(task));
  }

  static bool reads_values(job const& task) {
    return task.op->reads_headers_only == nullptr || !task.op->reads_headers_only(task);
  }

  /// Jobs start strictly in order, each once its threads are free and the jobs that it needs have ended.
  std::optional<std::pair<std::size_t, unsigned>> take_next() {
    std::lock_guard const head_of_queue{queue_mutex_};
    if (next_ == order_.size()) return std::nullopt;
    std::size_t const i = order_[next_++];
    std::vector<std::size_t> const& needed = plan_.jobs[i].after;
    std::unique_lock lock{mutex_};
    changed_.wait(lock, [&] {
      return std::all_of(needed.begin(), needed.end(), [&](std::size_t earlier) { return is_settled_[earlier]; });
    });
    lock.unlock();
    unsigned const threads = environment_.watcher.stop_requested ? 1 : threads_for(plan_.jobs[i].task);
    lock.lock();
    changed_.wait(lock, [&] { return free_threads_ >= threads; });
    free_threads_ -= threads;
    return std::pair{i, threads};
  }

  void finish(std::size_t i, unsigned threads, job_record record) {
    std::lock_guard const lock{mutex_};
    if (!settings_.dry_run) announce(plan_.jobs[i], record);
    records_[i] = std::move(record);
    is_settled_[i] = true;
    free_threads_ += threads;
    changed_.notify_all();
  }

  [[nodiscard]] job_record settle(planned_job const& planned, unsigned threads) const {
    stopwatch const clock;
    job_record interrupted{job_status::missing, "the run was interrupted; --resume finishes it"};
    if (environment_.watcher.stop_requested) return interrupted;
    stored_result result{{}, settings_.run_id, {}};
    std::optional<output_claim> claim;
    try {
      result.inputs_stamp = stamp_inputs(planned.task);
      if (needs_running(planned, result)) {
        claim.emplace(plan_, planned);
        attempt(planned, threads, result);
      }
    } catch (std::exception const& failure) {
      if (environment_.watcher.stop_requested) return interrupted;
      result.record = {.status = job_status::error, .message = describe_failure(failure), .seconds = clock.seconds()};
    }
    try {
      bool const is_news = result.record.has_report() && !result.record.reused;
      if (!settings_.dry_run && (is_news || settings_.shard)) remember_result(plan_, planned, result);
    } catch (std::exception const& failure) {
      if (result.record.has_report()) return {job_status::error, describe_failure(failure)};
    }
    return result.record;
  }

  /// If not, `result` says why.
  bool needs_running(planned_job const& planned, stored_result& result) const {
    if (!planned.problem.empty()) fail(errc::io, "{}", planned.problem);
    bool may_reuse = settings_.resume && !planned.task.op->keeps_history;
    for (std::size_t const earlier : planned.after) {
      if (!records_[earlier].has_report() && records_[earlier].status != job_status::planned) {
        result.record = {job_status::skipped,
                         formatted("it needs the output of job '{}', which did not finish", plan_.jobs[earlier].id)};
        return false;
      }
      may_reuse = may_reuse && records_[earlier].reused;
    }
    if (auto const stored = may_reuse ? recall_result(plan_, planned) : std::nullopt;
        stored && stored->record.has_report()) {
      result.record = {.status = stored->record.status, .message = stored->record.message, .reused = true};
      result.files = stored->files;
    } else if (settings_.dry_run) {
      result.record = preview(planned);
    } else {
      return true;
    }
    return false;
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

  void attempt(planned_job const& planned, unsigned threads, stored_result& result) const {
    stopwatch const clock;
    job task = planned.task;
    task.options.set("threads", threads);
    bool const resumes_itself = settings_.resume && task.op->keeps_history;
    if (resumes_itself) task.options.set("resume", true);
    if (task.op->keeps_history && task.options.find("out") == nullptr)
      task.options.set("out", absolute_path(plan_.out));
    job_outcome const outcome = execute(task, environment_, settings_.resume);
    for (std::string const& warning : outcome.result.warnings)
      environment_.log(log_level::warning, planned.id + ": " + warning);
    result.record = {outcome.result.check_failed ? job_status::failed : job_status::ok,
                     outcome.result.verdict,
                     outcome.device,
                     resumes_itself && outcome.bytes_read == 0,
                     clock.seconds(),
                     outcome.bytes_read};
    result.files = outcome.inputs;
  }

  void announce(planned_job const& planned, job_record const& record) {
    ++finished_;
    if (record.status == job_status::error)
      return environment_.log(log_level::error, planned.id + ": " + record.message);
    if (record.status == job_status::missing) return;
    environment_.log(log_level::progress, formatted("[{}/{}] {}: {}", finished_, order_.size(), planned.id,
                                                    record.reused ? "reused" : name_of(record.status)));
  }

  run_plan const& plan_;
  std::vector<std::size_t> const& order_;
  run_settings const& settings_;
  run_environment& environment_;
  unsigned budget_ = 1;

  std::mutex queue_mutex_;
  std::size_t next_ = 0;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<job_record> records_;
  std::vector<bool> is_settled_;
  unsigned free_threads_ = 0;
  std::size_t finished_ = 0;
};

run_result save_summary(run_plan const& plan, std::vector<job_record> const& records, double seconds) {
  run_result result = summarise(plan, records, seconds);
  std::atomic<bool> const never{false};  // An interrupted run has a summary too.
  for (std::string const& path : plan.summaries) save_report(result.summary, path, repeated_rows::skip_if_all, never);
  return result;
}

}  // namespace

run_result run_jobs(run_plan const& plan, run_settings const& settings, run_environment& environment) {
  stopwatch const clock;
  std::vector<std::size_t> order = plan.order;
  std::erase_if(order, [&](std::size_t i) { return settings.shard && plan.jobs[i].shard != *settings.shard; });
  if (!settings.dry_run) create_folders(plan.out);
  if (!settings.dry_run) clear_leftovers(plan, order);
  std::vector<job_record> const records = runner{plan, order, settings, environment}.run();
  if (!settings.dry_run && !settings.shard) return save_summary(plan, records, clock.seconds());

  run_plan own{plan.out, {}, {}, {}};
  std::vector<job_record> own_records;
  std::sort(order.begin(), order.end());
  for (std::size_t const i : order) {
    own.jobs.push_back(plan.jobs[i]);
    own_records.push_back(records[i]);
  }
  run_result result = summarise(own, own_records, clock.seconds());
  result.summary.notes = {settings.dry_run ? "A dry run: the manifest is valid, and nothing was written."
                                           : "One shard of the run; `gpudiff collect` writes the summary."};
  if (settings.dry_run) result.summary.tables[0].brief_rows = records.size();
  return result;
}

run_result collect_results(run_plan const& plan, std::string const& run_id) {
  std::vector<job_record> records;
  std::map<unsigned, double> seconds_of_shard{{0, 0}};
  for (planned_job const& planned : plan.jobs) {
    std::optional<stored_result> const stored = recall_result(plan, planned);
    bool const counts = stored && (run_id.empty() || stored->run_id == run_id);
    records.push_back(
        counts ? stored->record
               : job_record{job_status::missing, "no shard of this run left a result for its inputs as they are now"});
    seconds_of_shard[planned.shard] += records.back().seconds;
  }
  auto const slowest = std::max_element(seconds_of_shard.begin(), seconds_of_shard.end(),
                                        [](auto const& a, auto const& b) { return a.second < b.second; });
  return save_summary(plan, records, slowest->second);
}

}  // namespace gpudiff
