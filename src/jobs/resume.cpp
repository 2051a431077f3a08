#include "jobs/resume.hpp"

#include <sys/utsname.h>

#include <algorithm>
#include <cstdio>

#include "core/hash.hpp"
#include "core/json.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "core/version.hpp"
#include "io/atomic_file.hpp"
#include "io/folder_record.hpp"
#include "io/paths.hpp"
#include "io/temporary.hpp"
#include "jobs/input_guard.hpp"

namespace gpudiff {
namespace {

/// Formats 1 and 2 knew a file by its size and time. Only which outputs a job wrote is read from those.
constexpr std::uint64_t state_format = 3;
constexpr std::size_t largest_state = 256'000'000;

std::string state_path(run_plan const& plan, planned_job const& planned) {
  return join_path(plan.out, formatted(".gpudiff/{}.json", planned.id));
}

value read_state(run_plan const& plan, planned_job const& planned) {
  try {
    return with_bytes_restored(parse_json(read_whole_file(state_path(plan, planned), largest_state)));
  } catch (error const&) {
    return {};  // Without a readable state the job runs again.
  }
}

/// An empty file whose name stands for the output's place.
std::string claim_path(run_plan const& plan, planned_job const& planned) {
  std::string const output = canonical_path(planned.task.resolve(planned.task.output()));
  return join_path(plan.out, formatted(".gpudiff/{}.writing", hex_hash(output)));
}

std::string this_machine() {
  utsname names{};
  return ::uname(&names) == 0 ? names.nodename : "";
}

/// Where the name lies, even if it is a link.
std::string place_of_name(std::string const& path) {
  return join_path(canonical_path(parent_of(path)), file_name_of(path));
}

/// A listing as it is stored: hashed, and without what the run itself adds to the folder.
observation as_stored(run_plan const& plan, observation seen) {
  if (seen.asked != question::names) return seen;
  std::string const folder = canonical_path(seen.path);
  std::vector<std::string> names = split(seen.answer, '/');
  std::erase_if(names, [&](std::string const& name) {
    return name.empty() || plan.written_places.contains(join_path(folder, name));
  });
  seen.answer = hex_hash(join(names, "/"));
  return seen;
}

/// Whether the run's own writing changes the answer, as where outputs lie beside inputs.
bool is_changed_by_run(run_plan const& plan, std::span<std::string const> own_places, observation const& seen) {
  if (is_remote(seen.path)) return false;
  std::string const place = place_of_name(absolute_path(seen.path));
  bool const is_read = seen.asked == question::content;
  return std::ranges::any_of(own_places, [&](std::string const& own) { return holds(own, place); }) ||
         (!is_read && seen.asked != question::names && plan.written_places.contains(place));
}

std::vector<observation> evidence_of_run(run_plan const& plan, job const& task, stored_result const& result,
                                         bool may_read) {
  std::vector<std::string> const written = files_written(task);
  std::vector<std::string> const own_places = vector_from(written, canonical_path);
  std::vector<observation> evidence;
  for (observation const& seen : result.evidence) {
    if (!is_changed_by_run(plan, own_places, seen)) evidence.push_back(as_stored(plan, seen));
  }
  for (std::string const& path : result.record.has_report() ? written : std::vector<std::string>{}) {
    for (std::string const& file : files_at(path)) {
      file_status const status = status_of(file).value_or(file_status{});
      // A workbook is shared: people and other runs change it, and the job's rows are still there.
      evidence.push_back(extension_of(file) == ".xlsx" ? observation{question::presence, file, "file"}
                                                       : observation{question::content, file, status.stamp(),
                                                                     task.files->proof(file, status, may_read)});
    }
  }
  return evidence;
}

bool still_holds(run_plan const& plan, job const& task, observation const& seen, recall_purpose purpose,
                 bool is_from_here) {
  bool const needs_proof = seen.asked == question::content && purpose == recall_purpose::reuse;
  if (needs_proof && seen.proof.empty()) return false;
  observation const now = as_stored(plan, observe_again(task.files, seen, needs_proof));
  if (now.answer != seen.answer) return false;
  return now.proof == seen.proof || (!needs_proof && (!is_from_here || now.proof.empty()));
}

}  // namespace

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
  file_status const now = status_of(output).value_or(file_status{});
  std::string const stamp = now.stamp() + (state["format"].if_count() == 1 ? formatted(" {}", now.inode) : "");
  return std::ranges::any_of(state["files"].items(), [&](value const& file) {
    std::string const& proof = file["proof"].text();
    return file["stamp"].text() == stamp && canonical_path(file["path"].text()) == output &&
           (proof.empty() || proof == planned.task.files->proof(output, now, true));
  });
}

void remember_result(run_plan const& plan, planned_job const& planned, stored_result const& result, bool may_read) {
  job_record const& record = result.record;
  array files;
  for (observation const& seen :
       result.is_recalled ? result.evidence : evidence_of_run(plan, planned.task, result, may_read)) {
    object entry{{"asked", name_of(seen.asked)}, {"path", absolute_path(seen.path)}, {"stamp", seen.answer}};
    if (!seen.proof.empty()) entry.add("proof", seen.proof);
    files.emplace_back(std::move(entry));
  }
  object const state{
      {"format", state_format},           {"version", version()},      {"job", signature_of(planned.task)},
      {"run_id", result.run_id},          {"machine", this_machine()}, {"files", std::move(files)},
      {"status", name_of(record.status)}, {"message", record.message}, {"device", record.device},
      {"reused", record.reused},          {"seconds", record.seconds}, {"bytes_read", record.bytes_read}};
  write_file_atomically(state_path(plan, planned), to_indented_json(with_bytes_escaped(state)));
}

std::optional<stored_result> recall_result(run_plan const& plan, planned_job const& planned, recall_purpose purpose) {
  value const state = read_state(plan, planned);
  if (state["format"].if_count() != state_format || state["version"].text() != version() ||
      state["job"].text() != signature_of(planned.task) || state["files"].if_array() == nullptr)
    return std::nullopt;
  stored_result result{{enum_named<job_status>(state["status"].text()).value_or(job_status::missing),
                        state["message"].text(), state["device"].text(), state["reused"].is_true(),
                        state["seconds"].if_number().value_or(0), state["bytes_read"].if_count().value_or(0)},
                       state["run_id"].text(),
                       {},
                       true};
  bool const is_from_here = state["machine"].text() == this_machine();
  for (value const& file : state["files"].items()) {
    std::optional<question> const asked = enum_named<question>(file["asked"].text());
    if (!asked) return std::nullopt;
    result.evidence.push_back({*asked, file["path"].text(), file["stamp"].text(), file["proof"].text()});
    if (!still_holds(plan, planned.task, result.evidence.back(), purpose, is_from_here)) return std::nullopt;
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
