#include "jobs/run_job.hpp"

#include <stdexcept>
#include <system_error>

#include "core/scope_exit.hpp"
#include "core/stopwatch.hpp"
#include "io/temporary.hpp"
#include "jobs/input_guard.hpp"
#include "jobs/make_job.hpp"
#include "ops/framework/context.hpp"
#include "report/save.hpp"

namespace gpudiff {
namespace {

constexpr int report_schema = 1;

job_outcome attempt(job const& task, run_environment& environment, device_choice choice, job_setting& setting) {
  auto const threads = static_cast<unsigned>(task.option("threads").if_count().value_or(environment.cpus));
  engine runner = setting.team != nullptr ? engine{*setting.team, threads, environment.watcher}
                                          : engine{*environment.devices, choice, threads, environment.watcher};
  scope_exit const count_bytes{[&] { setting.bytes_read += runner.bytes_read(); }};
  op_context context{task,
                     runner,
                     {.files = task.files,
                      .root = task.option("root").text(),
                      .parts = enum_named<part_choice>(task.option("parts").text()).value_or(part_choice::loaded)},
                     setting.models != nullptr ? *setting.models : environment.bases};
  job_outcome outcome{task.op->run(context), runner.placement().device_name(), runner.placement().reason()};
  // A writing op has checked before its rename, and must not fail after it.
  if (!task.op->writes) context.require_inputs_unchanged();
  outcome.result.warnings = context.warnings();
  if (outcome.result.data.find("unread") == nullptr) outcome.result.data.add("unread", context.unread());
  outcome.result.threads = threads;
  // In the log and not in the report, which stays the same on every node.
  if (runner.placement().found_no_gpu() && environment.devices->cuda().is_fault &&
      !environment.has_mentioned_cuda.exchange(true)) {
    environment.log(log_level::warning,
                    environment.devices->cuda().reason + ", so the CPU is used; --device cpu chooses it quietly");
  }
  return outcome;
}

job_outcome run_with_fallback(job const& task, run_environment& environment, job_setting& setting) {
  device_choice const choice = device_of(task);
  try {
    return attempt(task, environment, choice, setting);
  } catch (error const& cause) {
    if (cause.code() != errc::device) throw;
    if (choice.wanted != device_choice::kind::automatic)
      fail(errc::device, "{}; --device cpu works without a GPU", cause.what());
    job_outcome outcome = attempt(task, environment, {device_choice::kind::cpu}, setting);
    outcome.result.warnings.push_back(formatted("{}; the job was done on the CPU instead", cause.what()));
    return outcome;
  }
}

void add_common_keys(report& result, job const& task) {
  object data{{"schema", report_schema}, {"op", task.op->name}, {"warnings", result.warnings}};
  for (member const& entry : result.data) data.add(entry.key, entry.content);
  result.data = std::move(data);
}

}  // namespace

device_choice device_of(job const& task) {
  return parse_device(task.option("device").text()).value_or(device_choice{});
}

job_outcome execute_alone(job const& task, run_environment& environment) {
  check_written_paths(task);
  input_guard guard;
  for (std::string const& path : files_written(task)) guard.add_written(path);
  guard.check(task);
  remove_temporary_files(files_written(task));
  job_setting alone;
  return execute(task, environment, false, alone);
}

job_outcome execute(job const& task, run_environment& environment, bool is_resumed, job_setting& setting) {
  stopwatch const clock;
  job_outcome outcome = run_with_fallback(task, environment, setting);
  add_common_keys(outcome.result, task);
  repeated_rows const repeats = task.op->keeps_history && task.flag("resume") ? repeated_rows::skip_each
                                : is_resumed                                  ? repeated_rows::skip_if_all
                                                                              : repeated_rows::add;
  for (std::string const& path : task.option("report").texts())
    save_report(outcome.result, task.resolve(path), repeats, environment.watcher.stop_requested);
  environment.log(
      log_level::detail,
      formatted("{} read {} in {:.3f} s on {}{}{}", task.op->name, human_bytes(setting.bytes_read), clock.seconds(),
                outcome.device, outcome.reason_for_device.empty() ? "" : ": ", outcome.reason_for_device));
  if (std::uint64_t const bytes = task.files->bytes_fetched(); bytes != 0)
    environment.log(log_level::detail, formatted("{} fetched so far", counted(bytes, "byte")));
  return outcome;
}

std::string describe_failure(std::exception const& failure) {
  if (dynamic_cast<error const*>(&failure) != nullptr || dynamic_cast<remote_error const*>(&failure) != nullptr)
    return failure.what();
  auto const* const refusal = dynamic_cast<std::system_error const*>(&failure);
  // A thread that gets no stack reports "try again".
  bool const lacks_resources = refusal != nullptr && (refusal->code() == std::errc::resource_unavailable_try_again ||
                                                      refusal->code() == std::errc::not_enough_memory);
  if (lacks_resources || dynamic_cast<std::bad_alloc const*>(&failure) != nullptr ||
      dynamic_cast<std::length_error const*>(&failure) != nullptr)
    return "out of memory; allow more, or try fewer --threads";
  return formatted("internal error, please report it: {}", failure.what());
}

}  // namespace gpudiff
