#pragma once

#include <functional>
#include <string>

#include "engine/activity.hpp"
#include "engine/devices.hpp"
#include "engine/scan/shared_reads.hpp"
#include "io/cpu_count.hpp"
#include "ops/framework/model_cache.hpp"
#include "ops/framework/op.hpp"
#include "remote/input_store.hpp"

namespace gpudiff {

enum class log_level { detail, progress, warning, error };

/// What the jobs of one run share.
struct run_environment {
  activity& watcher;
  /// May be called from several threads.
  std::function<void(log_level, std::string const&)> log = [](log_level, std::string const&) {};
  unsigned cpus = usable_cpus();
  /// A caller with many runs may keep its devices started.
  std::shared_ptr<device_set> devices = std::make_shared<device_set>();
  std::shared_ptr<store const> files = input_store(watcher.stop_requested);
  model_cache bases{};
  std::atomic<bool> has_mentioned_cuda = false;
};

struct job_outcome {
  report result;
  std::string device;
  /// Empty unless `auto` chose it.
  std::string reason_for_device;
};

/// How a job runs, and what it has read there, whether or not it finished.
struct job_setting {
  /// Both are null for a job that runs alone.
  shared_reads::member* team = nullptr;
  model_cache* models = nullptr;
  std::uint64_t bytes_read = 0;
};

device_choice device_of(job const& task);

/// Runs a job and writes its output and reports. Under `--device auto`, a job that a GPU fails is redone on the CPU.
/// A resumed job adds no rows that its workbook already has.
job_outcome execute(job const& task, run_environment& environment, bool is_resumed, job_setting& setting);

/// For a job outside a manifest: first checks its paths and clears its leftovers, as a run does for all its jobs.
job_outcome execute_alone(job const& task, run_environment& environment);

/// The message for a failure of any kind.
std::string describe_failure(std::exception const& failure);

}  // namespace gpudiff
