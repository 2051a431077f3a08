#include "jobs/resume.hpp"

#include <algorithm>
#include <map>

#include "core/json_read.hpp"
#include "core/json_write.hpp"
#include "core/version.hpp"
#include "formats/checkpoint_files.hpp"
#include "formats/folder.hpp"
#include "io/atomic_file.hpp"
#include "io/paths.hpp"
#include "jobs/summary.hpp"
#include "kernels/cpu/hash.hpp"

namespace gpudiff {
namespace {

constexpr std::uint64_t state_format = 1;
constexpr std::size_t largest_state = 256'000'000;

std::string state_path(run_plan const& plan, planned_job const& planned) {
  return join_path(plan.out, formatted(".gpudiff/{}.json", planned.id));
}

/// The device number is left out: it differs between the nodes that mount one file system.
std::string stamp_of(file_status const& status) {
  return formatted("{} {} {}", status.size, status.modified_ns, status.inode);
}

/// What stands for an input now. A folder may come to stand for other files while those that were read stay the same.
std::vector<std::string> entry_files(job const& task, std::string const& path) {
  std::vector<std::string> files;
  try {
    if (task.op->keeps_history) return checkpoint_files_under(*local_store(), path);
    for (checkpoint_part const& part : plan_checkpoint(*local_store(), path).parts) files.push_back(part.path);
  } catch (error const&) {
    files = {path};
  }
  return files;
}

std::vector<std::string> files_written(job const& task) {
  std::vector<std::string> paths = task.written_paths();
  if (task.flag("dry_run") && task.op->writes) paths.erase(paths.begin());
  return paths;
}

}  // namespace

std::string stamp_inputs(job const& task) {
  std::vector<std::string> files;
  for (std::string const& input : task.inputs) {
    for (std::string& file : entry_files(task, task.resolve(input))) files.push_back(std::move(file));
  }
  if (!task.option("tables").is_null()) files.push_back(task.resolve(task.option("tables").text()));
  std::string description;
  for (std::string const& file : files)
    description += file_name_of(file) + " " + stamp_of(status_of(file).value_or(file_status{})) + "\n";
  return kernels::hex_hash(description);
}

void remember_result(run_plan const& plan, planned_job const& planned, stored_result const& result) {
  job_record const& record = result.record;
  std::map<std::string, std::string> stamps;
  for (file_record const& file : result.files) stamps[absolute_path(file.path)] = stamp_of(file.status);
  for (std::string const& path : record.has_report() ? files_written(planned.task) : std::vector<std::string>{}) {
    stamps[absolute_path(path)] = stamp_of(status_of(path).value_or(file_status{}));
  }
  array files;
  for (auto const& [path, stamp] : stamps) files.emplace_back(object{{"path", path}, {"stamp", stamp}});
  object const state{
      {"format", state_format},           {"version", version()},          {"job", signature_of(planned.task)},
      {"run_id", result.run_id},          {"inputs", result.inputs_stamp}, {"files", std::move(files)},
      {"status", name_of(record.status)}, {"message", record.message},     {"device", record.device},
      {"reused", record.reused},          {"seconds", record.seconds},     {"bytes_read", record.bytes_read}};
  write_file_atomically(state_path(plan, planned), to_indented_json(state));
}

std::optional<stored_result> recall_result(run_plan const& plan, planned_job const& planned) {
  value state;
  try {
    state = parse_json(read_whole_file(state_path(plan, planned), largest_state));
  } catch (error const&) {
    return std::nullopt;  // Without a readable state the job runs again.
  }
  stored_result result{{enum_named<job_status>(state["status"].text()).value_or(job_status::missing),
                        state["message"].text(), state["device"].text(), state["reused"].is_true(),
                        state["seconds"].if_number().value_or(0), state["bytes_read"].if_count().value_or(0)},
                       state["run_id"].text(),
                       state["inputs"].text()};
  if (state["format"].if_count() != state_format || state["version"].text() != version() ||
      state["job"].text() != signature_of(planned.task) || result.inputs_stamp != stamp_inputs(planned.task)) {
    return std::nullopt;
  }
  for (value const& file : state["files"].items()) {
    std::optional<file_status> const now = status_of(file["path"].text());
    if (!now || stamp_of(*now) != file["stamp"].text()) return std::nullopt;
    result.files.push_back({file["path"].text(), *now});
  }
  return result;
}

void clear_leftovers(run_plan const& plan, std::span<std::size_t const> jobs) {
  std::vector<std::string> targets = jobs.size() == plan.jobs.size() ? plan.summaries : std::vector<std::string>{};
  for (std::size_t const i : jobs) {
    for (std::string& path : plan.jobs[i].task.written_paths()) targets.push_back(std::move(path));
    targets.push_back(state_path(plan, plan.jobs[i]));
  }
  remove_temporary_files(targets);
}

}  // namespace gpudiff
