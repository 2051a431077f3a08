#include "jobs/resume.hpp"

#include <algorithm>
#include <map>

#include "core/atomic_file.hpp"
#include "core/json_read.hpp"
#include "core/json_write.hpp"
#include "core/version.hpp"
#include "formats/folder.hpp"

namespace gpudiff {
namespace {

constexpr std::uint64_t state_format = 1;
constexpr std::size_t largest_state = 256'000'000;

std::string state_path(run_plan const& plan, planned_job const& planned) {
  return join_path(plan.out, formatted(".gpudiff/{}.json", planned.id));
}

/// Everything but the files' contents that a result depends on. Where and how fast it was computed is left out.
std::string signature_of(job const& task) {
  std::vector<std::string> const ignored{"threads", "device", "json", "all", "quiet", "verbose"};
  std::map<std::string, value> sorted;
  for (member const& entry : task.options) {
    if (std::find(ignored.begin(), ignored.end(), entry.key) == ignored.end()) sorted.emplace(entry.key, entry.content);
  }
  object options;
  for (auto const& [key, content] : sorted) options.add(key, content);
  // A folder may come to stand for other files while those that were read stay as they are.
  array entry_files;
  for (std::string const& input : task.inputs) {
    if (task.op->find("resume") != nullptr) continue;  // An audit's input is a whole run.
    for (checkpoint_part const& part : parts_of_checkpoint(task.resolve(input)))
      entry_files.emplace_back(canonical_path(part.path));
  }
  return to_json(array{version(), task.op->name, task.inputs, entry_files, options});
}

/// The device number is left out: it differs between the nodes that mount one file system.
value stamp_of(file_status const& status) { return array{status.size, status.modified_ns, status.inode}; }

value stamped(std::string const& path, file_status const& status) {
  return object{{"path", absolute_path(path)}, {"stamp", stamp_of(status)}};
}

bool is_unchanged(value const& file) {
  std::optional<file_status> const now = status_of(file["path"].text());
  return now && to_json(stamp_of(*now)) == to_json(file["stamp"]);
}

std::vector<std::string> files_written(job const& task) {
  std::vector<std::string> paths = task.written_paths();
  if (task.flag("dry_run") && task.op->writes) paths.erase(paths.begin());
  return paths;
}

}  // namespace

void remember_result(run_plan const& plan, planned_job const& planned, job_record const& record,
                     std::vector<file_record> const& inputs) {
  array files;
  for (file_record const& input : inputs) files.push_back(stamped(input.path, input.status));
  for (std::string const& path : files_written(planned.task))
    files.push_back(stamped(path, status_of(path).value_or(file_status{})));
  object const state{{"format", state_format},    {"signature", signature_of(planned.task)},
                     {"files", std::move(files)}, {"check_failed", record.status == job_status::failed},
                     {"verdict", record.message}, {"device", record.device},
                     {"seconds", record.seconds}, {"bytes_read", record.bytes_read}};
  write_file_atomically(state_path(plan, planned), to_indented_json(state));
}

std::optional<job_record> recall_result(run_plan const& plan, planned_job const& planned) {
  try {
    value const state = parse_json(read_whole_file(state_path(plan, planned), largest_state));
    array const& files = state["files"].items();
    if (state["format"].if_count() != state_format || state["signature"].text() != signature_of(planned.task) ||
        files.empty() || !std::all_of(files.begin(), files.end(), is_unchanged)) {
      return std::nullopt;
    }
    return job_record{.status = state["check_failed"].is_true() ? job_status::failed : job_status::ok,
                      .message = state["verdict"].text(),
                      .device = state["device"].text(),
                      .seconds = state["seconds"].if_number().value_or(0),
                      .bytes_read = state["bytes_read"].if_count().value_or(0)};
  } catch (error const&) {
    return std::nullopt;  // Without a readable state, or with an input gone, the job runs again and says what is wrong.
  }
}

}  // namespace gpudiff
