#include "jobs/run_team.hpp"

#include <algorithm>
#include <thread>

#include "io/descriptor.hpp"

namespace gpudiff {
namespace {

class team_run {
 public:
  team_run(run_state const& run, team const& jobs, unsigned threads,
           std::function<void(std::size_t, job_record)> const& finish)
      : run_{run}, jobs_{jobs}, threads_{threads}, finish_{finish}, states_(jobs.size()) {}

  void settle_all() {
    for (std::size_t first = 0; first < jobs_.size();) {
      bool const is_worth_sharing = first + 1 < jobs_.size() && !run_.environment.watcher.stop_requested;
      std::size_t const end = std::max(first + 1, is_worth_sharing ? settle_together(first) : 0);
      for (; first < end; ++first) {
        if (!states_[first].is_settled) settle(first, threads_, nullptr, nullptr);
      }
    }
  }

 private:
  struct job_state {
    bool is_settled = false;
    std::uint64_t bytes_read = 0;
  };

  [[nodiscard]] job const& task_at(std::size_t place) const { return run_.plan.jobs[jobs_[place]].task; }

  void settle(std::size_t place, unsigned threads, shared_reads::member* member, model_cache* models) {
    job_setting setting{member, models, states_[place].bytes_read};
    std::optional<job_record> record = settle_job(run_, run_.plan.jobs[jobs_[place]], threads, setting);
    states_[place] = {record.has_value(), setting.bytes_read};
    if (record) finish_(jobs_[place], std::move(*record));
  }

  /// Takes as many jobs as it can, and returns where it stopped.
  std::size_t settle_together(std::size_t first) {
    std::optional<shared_reads> reads;
    try {
      reads.emplace(*run_.environment.devices, device_of(task_at(first)), threads_, run_.environment.watcher);
    } catch (error const&) {
      return jobs_.size();  // There is no such GPU, which each job will say for itself.
    }
    model_cache models{model_cache::keeping::all};
    auto const own_threads = static_cast<unsigned>(std::max<std::size_t>(1, threads_ / (jobs_.size() - first)));
    std::vector<std::jthread> running;
    running.reserve(jobs_.size() - first);
    std::size_t end = first;
    try {
      for (; end < jobs_.size(); ++end) {
        std::unique_ptr<shared_reads::member> member = reads->admit(task_at(end).inputs.size());
        if (!member) break;
        running.emplace_back([&, place = end, member = std::move(member)] {
          try {
            settle(place, own_threads, member.get(), &models);
          } catch (std::bad_alloc const&) {
            // Unless it was settled, it runs again alone.
          }
        });
      }
    } catch (std::exception const&) {
      // There is no room for another thread, so these go ahead without it.
    }
    reads->serve();
    running.clear();
    if (!reads->device_fault().empty())
      run_.environment.log(log_level::warning, reads->device_fault() + "; the jobs that shared that scan run again");
    return end;
  }

  run_state const& run_;
  team const& jobs_;
  unsigned threads_;
  std::function<void(std::size_t, job_record)> const& finish_;
  std::vector<job_state> states_;
};

}  // namespace

std::vector<team> cut_to_size(run_plan const& plan, std::vector<team> const& teams) {
  constexpr std::size_t most_jobs = 128;
  // The store keeps its inputs within a fixed number of descriptors. Each output needs its own until it is complete.
  constexpr std::uint64_t other_files = 160;
  constexpr std::uint64_t files_of_folder = 10;
  std::uint64_t const most_open = std::max(open_file_limit(), other_files + 1) - other_files;
  std::vector<team> pieces;
  for (team const& whole : teams) {
    std::uint64_t open = 0;
    pieces.emplace_back();
    for (std::size_t const i : whole) {
      job const& task = plan.jobs[i].task;
      std::uint64_t const needed = task.writes_folder() ? files_of_folder : task.op->writes ? 1 : 0;
      if (pieces.back().size() == most_jobs || (needed != 0 && open != 0 && open + needed > most_open)) {
        pieces.emplace_back();
        open = 0;
      }
      pieces.back().push_back(i);
      open += needed;
    }
  }
  return pieces;
}

void run_team(run_state const& run, team const& jobs, unsigned threads,
              std::function<void(std::size_t, job_record)> const& finish) {
  team_run{run, jobs, threads, finish}.settle_all();
}

}  // namespace gpudiff
