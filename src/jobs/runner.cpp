#include "jobs/runner.hpp"

#include <algorithm>
#include <condition_variable>

#include "core/parallel.hpp"
#include "core/stopwatch.hpp"
#include "io/paths.hpp"
#include "jobs/resume.hpp"
#include "jobs/run_team.hpp"
#include "report/save.hpp"

namespace gpudiff {
namespace {

/// Gives each team of jobs its turn and its threads.
class runner {
 public:
  runner(run_plan const& plan, std::vector<std::size_t> const& order, run_settings const& settings,
         run_environment& environment)
      : plan_{plan},
        settings_{settings},
        environment_{environment},
        job_count_{order.size()},
        sizes_(plan.jobs.size()),
        records_(plan.jobs.size()),
        is_settled_(plan.jobs.size()) {
    if (!settings.dry_run) teams_ = cut_to_size(plan, teams_of(plan, order));
    for (std::size_t const i : order) {
      budget_ = std::max(budget_, threads_allowed(plan.jobs[i].task));
      if (settings.dry_run) teams_.push_back({i});
    }
    free_threads_ = budget_;
    parallel_for(order.size(), budget_, [&](std::size_t place) { measure(order[place]); });
  }

  std::vector<job_record> run() {
    run_state const state{plan_, settings_, environment_, records_};
    run_on_threads(static_cast<unsigned>(std::min<std::size_t>(budget_, teams_.size())), [&](unsigned /*thread*/) {
      while (auto const taken = take_next()) {
        run_team(state, *taken->first, taken->second,
                 [this](std::size_t i, job_record record) { finish(i, std::move(record)); });
        std::lock_guard const lock{mutex_};
        free_threads_ += taken->second;
        changed_.notify_all();
      }
    });
    return std::move(records_);
  }

 private:
  [[nodiscard]] unsigned threads_allowed(job const& task) const {
    return static_cast<unsigned>(task.option("threads").if_count().value_or(environment_.cpus));
  }

  [[nodiscard]] std::uint64_t bytes_for_auto(std::size_t i) const {
    job const& task = plan_.jobs[i].task;
    return device_of(task).wanted == device_choice::kind::automatic && reads_values(task) ? sizes_[i] : 0;
  }

  void measure(std::size_t i) {
    if (settings_.dry_run || environment_.watcher.stop_requested) return;
    environment_.devices->bytes_ahead -= bytes_for_auto(i);
    sizes_[i] = bytes_on_disk(plan_.jobs[i].task);
    environment_.devices->bytes_ahead += bytes_for_auto(i);
  }

  [[nodiscard]] unsigned threads_for(team const& jobs) const {
    constexpr std::uint64_t small_bytes = 8 << 20;
    job const& task = plan_.jobs[jobs[0]].task;
    std::uint64_t bytes = 0;
    for (std::size_t const i : jobs) bytes += sizes_[i];
    if (bytes < small_bytes) return std::clamp(static_cast<unsigned>(jobs.size() / 4), 1U, threads_allowed(task));
    device_choice const choice = device_of(task);
    std::size_t gpus = bytes_for_auto(jobs[0]) != 0 ? environment_.devices->gpus_at_hand() : 0;
    if (choice.wanted == device_choice::kind::cuda && !choice.ordinal && teams_.size() > 1)
      gpus = static_cast<std::size_t>(environment_.devices->cuda().devices);
    return std::clamp(budget_ / static_cast<unsigned>(std::clamp<std::size_t>(gpus, 1, teams_.size())), 1U,
                      threads_allowed(task));
  }

  /// Teams start strictly in order, each once its threads are free and the jobs that it needs have ended.
  std::optional<std::pair<team const*, unsigned>> take_next() {
    std::lock_guard const head_of_queue{queue_mutex_};
    if (next_ == teams_.size()) return std::nullopt;
    team const& jobs = teams_[next_++];
    for (std::size_t const i : jobs) {
      for (std::size_t const earlier : plan_.jobs[i].after) {
        std::unique_lock lock{mutex_};
        changed_.wait(lock, [&] { return is_settled_[earlier]; });
      }
      if (!plan_.jobs[i].after.empty()) measure(i);
    }
    // The teams ahead may yet take a GPU, and then this one's share is smaller.
    for (;;) {
      unsigned const threads = environment_.watcher.stop_requested ? 1 : threads_for(jobs);
      std::unique_lock lock{mutex_};
      if (free_threads_ >= threads) {
        free_threads_ -= threads;
        return std::pair{&jobs, threads};
      }
      changed_.wait(lock);
    }
  }

  void finish(std::size_t i, job_record record) {
    environment_.devices->bytes_ahead -= bytes_for_auto(i);
    std::lock_guard const lock{mutex_};
    if (!settings_.dry_run) announce(plan_.jobs[i], record);
    records_[i] = std::move(record);
    is_settled_[i] = true;
    changed_.notify_all();
  }

  void announce(planned_job const& planned, job_record const& record) {
    ++finished_;
    if (record.status == job_status::error)
      return environment_.log(log_level::error, planned.id + ": " + record.message);
    if (record.status == job_status::missing) return;
    environment_.log(log_level::progress, formatted("[{}/{}] {}: {}", finished_, job_count_, planned.id,
                                                    record.reused ? "reused" : name_of(record.status)));
  }

  run_plan const& plan_;
  run_settings const& settings_;
  run_environment& environment_;
  std::size_t job_count_;
  std::vector<team> teams_;
  std::vector<std::uint64_t> sizes_;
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
    std::optional<stored_result> const stored = recall_result(plan, planned, recall_purpose::summary);
    bool const counts = stored && (run_id.empty() || stored->run_id == run_id);
    records.push_back(
        counts ? stored->record
               : job_record{job_status::missing, "no shard of this run left a result for its inputs as they are now"});
    seconds_of_shard[planned.shard] += records.back().seconds;
  }
  auto const slowest =
      std::ranges::max_element(seconds_of_shard, [](auto const& a, auto const& b) { return a.second < b.second; });
  return save_summary(plan, records, slowest->second);
}

}  // namespace gpudiff
