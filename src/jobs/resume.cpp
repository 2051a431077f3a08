#include "jobs/resume.hpp"

#include <algorithm>
#include <cstdio>
#include <map>

#include "core/contains.hpp"
#include "core/json_read.hpp"
#include "core/json_write.hpp"
#include "core/version.hpp"
#include "formats/checkpoint_files.hpp"
#include "formats/folders/folder.hpp"
#include "formats/folders/side_files.hpp"
#include "io/atomic_file.hpp"
#include "io/folder_record.hpp"
#include "io/paths.hpp"
#include "io/temporary.hpp"
#include "jobs/input_guard.hpp"
#include "jobs/summary.hpp"
#include "kernels/cpu/hash.hpp"

namespace gpudiff {
namespace {

constexpr std::uint64_t state_format = 2;
constexpr std::size_t largest_state = 256'000'000;

std::string state_path(run_plan const& plan, planned_job const& planned) {
  return join_path(plan.out, formatted(".gpudiff/{}.json", planned.id));
}

/// Device and inode numbers may differ between the nodes that mount one file system. Format 1 had the inode.
std::string stamp_of(file_status const& status, std::uint64_t format = state_format) {
  return status.stamp() + (format == 1 ? formatted(" {}", status.inode) : "");
}

/// What stands for an input now. A folder may come to stand for other files while those that were read stay the same.
std::vector<std::string> entry_files(job const& task, std::string const& path) {
  std::vector<std::string> files;
  try {
    if (task.op->keeps_history) return checkpoint_files_under(*task.files, path);
    for (checkpoint_part const& part : plan_checkpoint(*task.files, path).parts) files.push_back(part.path);
    if (!task.writes_folder()) return files;
    for (folder_entry const& entry : list_side_files(*task.files, path).wanted) files.push_back(entry.path);
  } catch (error const&) {
    files = {path};
  }
  return files;
}

std::string stamp_of_inputs(job const& task, std::uint64_t format) {
  std::vector<std::string> files;
  for (std::string const& input : checkpoints_read(task)) {
    for (std::string& file : entry_files(task, task.resolve(input))) files.push_back(std::move(file));
  }
  if (!task.option("tables").is_null()) files.push_back(task.resolve(task.option("tables").text()));
  std::string description;
  for (std::string const& file : files)
    description += file_name_of(file) + " " + stamp_of(task.files->status(file).value_or(file_status{}), format) + "\n";
  return kernels::hex_hash(description);
}

value read_state(run_plan const& plan, planned_job const& planned) {
  try {
    return parse_json(read_whole_file(state_path(plan, planned), largest_state));
  } catch (error const&) {
    return {};  // Without a readable state the job runs again.
  }
}

/// An empty file whose name stands for the output's place.
std::string claim_path(run_plan const& plan, planned_job const& planned) {
  std::string const output = canonical_path(planned.task.resolve(planned.task.output()));
  return join_path(plan.out, formatted(".gpudiff/{}.writing", kernels::hex_hash(output)));
}

}  // namespace

std::string stamp_inputs(job const& task) { return stamp_of_inputs(task, state_format); }

output_claim::output_claim(run_plan const& plan, planned_job const& planned) {
  if (!planned.task.op->writes || planned.task.flag("dry_run")) return;
  path_ = claim_path(plan, planned);
  write_file_atomically(path_, "");
}

output_claim::~output_claim() {
  if (!path_.empty()) std::remove(path_.c_str());
}

bool wrote_its_output(run_plan const& plan, planned_job const& planned) {
  if (status_of(claim_path(plan, planned))) return true;
  value const state = read_state(plan, planned);
  // The list also holds the files that it read.
  if (!contains(state["job"].text(), R"("output":)" + to_json(planned.task.output()))) return false;
  std::string const output = canonical_path(planned.task.resolve(planned.task.output()) +
                                            (planned.task.writes_folder() ? folder_record_name : ""));
  std::string const stamp = stamp_of(status_of(output).value_or(file_status{}), state["format"].if_count().value_or(0));
  return std::ranges::any_of(state["files"].items(), [&](value const& file) {
    return file["stamp"].text() == stamp && canonical_path(file["path"].text()) == output;
  });
}

void remember_result(run_plan const& plan, planned_job const& planned, stored_result const& result) {
  job_record const& record = result.record;
  std::map<std::string, std::string> stamps;
  for (file_record const& file : result.files) stamps[absolute_path(file.path)] = stamp_of(file.status);
  for (std::string const& path : record.has_report() ? files_written(planned.task) : std::vector<std::string>{}) {
    for (std::string const& file : files_at(path))
      stamps[absolute_path(file)] = stamp_of(status_of(file).value_or(file_status{}));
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
  value const state = read_state(plan, planned);
  std::uint64_t const format = state["format"].if_count().value_or(0);
  stored_result result{{enum_named<job_status>(state["status"].text()).value_or(job_status::missing),
                        state["message"].text(), state["device"].text(), state["reused"].is_true(),
                        state["seconds"].if_number().value_or(0), state["bytes_read"].if_count().value_or(0)},
                       state["run_id"].text(),
                       state["inputs"].text()};
  if (format == 0 || format > state_format || state["version"].text() != version() ||
      state["job"].text() != signature_of(planned.task) ||
      result.inputs_stamp != stamp_of_inputs(planned.task, format)) {
    return std::nullopt;
  }
  for (value const& file : state["files"].items()) {
    std::optional<file_status> const now = planned.task.files->status(file["path"].text());
    // A workbook is shared: people and other runs change it, and the job's rows are still there.
    bool const may_change = extension_of(file["path"].text()) == ".xlsx";
    if (!now || (!may_change && stamp_of(*now, format) != file["stamp"].text())) return std::nullopt;
    result.files.push_back({file["path"].text(), *now});
  }
  return result;
}

void clear_leftovers(run_plan const& plan, std::span<std::size_t const> jobs) {
  std::vector<std::string> targets = jobs.size() == plan.jobs.size() ? plan.summaries : std::vector<std::string>{};
  for (std::size_t const i : jobs) {
    for (std::string& path : plan.jobs[i].task.written_paths()) targets.push_back(std::move(path));
    targets.push_back(state_path(plan, plan.jobs[i]));
    if (plan.jobs[i].task.op->writes) targets.push_back(claim_path(plan, plan.jobs[i]));
  }
  remove_temporary_files(targets);
}

}  // namespace gpudiff
