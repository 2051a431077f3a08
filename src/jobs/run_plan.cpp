#include "jobs/run_plan.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/error.hpp"
#include "core/json.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "formats/checkpoint_files.hpp"
#include "io/atomic_folder.hpp"
#include "io/paths.hpp"
#include "jobs/input_guard.hpp"
#include "jobs/make_job.hpp"
#include "jobs/resume.hpp"
#include "report/save.hpp"

namespace gpudiff {
namespace {

void check_ids(std::vector<planned_job> const& jobs) {
  constexpr std::size_t longest_id = 200;
  std::map<std::string, std::string> place_of_id;
  for (planned_job const& planned : jobs) {
    with_context(place_of(planned.entry), [&] {
      std::string const& id = planned.id;
      if (id.find_first_of(std::string_view{"/\0", 2}) != std::string::npos || id.size() > longest_id) {
        fail(errc::usage, "the id '{}' cannot be a file name: it has a '/' or is longer than {} bytes", id, longest_id);
      }
      if (id == "summary" || id == "plan") fail(errc::usage, "the id '{}' is reserved; choose another", id);
      if (auto const [other, is_new] = place_of_id.emplace(id, place_of(planned.entry)); !is_new) {
        fail(errc::usage, "duplicate id '{}': {} has it too", id, other->second);
      }
    });
  }
}

/// Each job's own report goes to the output folder, like any other that it asks for.
void add_own_report(run_plan const& plan, planned_job& planned) {
  std::string const own = canonical_path(plan.report_path(planned));
  array reports{own};
  for (std::string const& path : planned.task.option("report").texts()) {
    if (canonical_path(planned.task.resolve(path)) != own) reports.emplace_back(path);
  }
  planned.task.options.set("report", std::move(reports));
}

std::set<std::string> canonical_inputs(job const& task) {
  std::set<std::string> paths;
  for (std::string const& input : task.inputs) paths.insert(canonical_path(task.resolve(input)));
  for (std::string const& input : task.further_inputs()) paths.insert(canonical_path(task.resolve(input)));
  return paths;
}

/// Returns the job that writes each checkpoint, by canonical path.
std::map<std::string, std::size_t> check_outputs(run_plan const& plan, std::string const& manifest_path) {
  std::map<std::string, std::string> owners;
  for (std::string const& path : plan.summaries) {
    kind_of_report(path);
    owners.emplace(canonical_path(path), "the run's summary");
  }
  if (!manifest_path.empty() && !owners.emplace(canonical_path(manifest_path), "the manifest itself").second) {
    fail(errc::usage, "the run's summary would replace the manifest; choose another \"out\"");
  }
  std::map<std::string, std::size_t> producers;
  for (std::size_t i = 0; i < plan.jobs.size(); ++i) {
    planned_job const& planned = plan.jobs[i];
    with_context(place_of(planned.entry), [&] {
      check_written_paths(planned.task);
      if (!planned.problem.empty()) return;
      for (std::string const& path : planned.task.written_paths()) {
        auto const [owner, is_new] =
            owners.emplace(canonical_path(path), formatted("an output of job '{}'", planned.id));
        if (!is_new)
          fail(errc::usage, "the output {} of job '{}' is also {}; with a glob, put {{name}} in it", path, planned.id,
               owner->second);
      }
      if (planned.task.op->writes) producers.emplace(canonical_path(planned.task.resolve(planned.task.output())), i);
    });
  }
  for (planned_job const& planned : plan.jobs) {
    for (std::string const& input : canonical_inputs(planned.task)) {
      if (owners.contains(input) && !producers.contains(input)) {
        fail(errc::usage, "{}: its input {} is also {}", place_of(planned.entry), input, owners.at(input));
      }
    }
  }
  return producers;
}

/// The job whose output folder holds this canonical path, and is not it.
std::optional<std::size_t> writer_around(run_plan const& plan, std::map<std::string, std::size_t> const& producers,
                                         std::string path) {
  while (!producers.empty() && path.size() > 1) {
    auto const found = producers.find(path = parent_of(path));
    if (found != producers.end() && plan.jobs[found->second].task.writes_folder()) return found->second;
  }
  return std::nullopt;
}

/// An output folder is replaced as a whole, so nothing else of the run may lie in it. What a job reads there must be
/// what another wrote, and it waits for that one.
void check_output_folders(run_plan& plan, std::map<std::string, std::size_t> const& producers,
                          std::string const& manifest_path) {
  if (std::ranges::none_of(plan.jobs, [](planned_job const& planned) { return planned.task.writes_folder(); })) return;
  auto const refuse = [&](std::size_t writer, std::string const& path) {
    fail(errc::refused, "{}: the output folder {} is replaced as a whole, and holds {}; write to another folder",
         place_of(plan.jobs[writer].entry), plan.jobs[writer].task.output(), path);
  };
  std::vector<std::string> kept = plan.summaries;
  if (!manifest_path.empty()) kept.push_back(manifest_path);
  for (std::size_t i = 0; i < plan.jobs.size(); ++i) {
    for (std::string& path : plan.jobs[i].task.written_paths()) kept.push_back(std::move(path));
    for (std::string const& input : canonical_inputs(plan.jobs[i].task)) {
      std::optional<std::size_t> const writer = writer_around(plan, producers, input);
      if (!writer || writer == i) continue;
      job const& other = plan.jobs[*writer].task;
      if (status_of(input) && loss_in_replacing(other.resolve(other.output()))) refuse(*writer, "the input " + input);
      plan.jobs[i].after.push_back(*writer);
    }
  }
  for (std::string const& path : kept) {
    if (auto const writer = writer_around(plan, producers, canonical_path(path))) refuse(*writer, path);
  }
}

/// A job also waits for one that writes into a folder that it reads, unless that job reads the folder too.
void link_dependencies(run_plan& plan, std::map<std::string, std::size_t> const& producers) {
  std::multimap<std::string, std::size_t> writers{producers.begin(), producers.end()};
  for (auto const& [path, i] : producers) {
    if (!canonical_inputs(plan.jobs[i].task).contains(parent_of(path))) writers.emplace(parent_of(path), i);
  }
  for (std::size_t i = 0; i < plan.jobs.size() && !writers.empty(); ++i) {
    for (std::string const& input : canonical_inputs(plan.jobs[i].task)) {
      auto const [first, last] = writers.equal_range(input);
      for (auto writer = first; writer != last; ++writer) {
        if (writer->second != i) plan.jobs[i].after.push_back(writer->second);
      }
    }
  }
}

/// A job may replace what an earlier run of it wrote, and what is read only after it is written.
void guard_inputs(run_plan const& plan) {
  input_guard guard;
  for (std::string const& path : plan.summaries) guard.add_written(path);
  for (std::size_t i = 0; i < plan.jobs.size(); ++i) {
    planned_job const& planned = plan.jobs[i];
    if (!planned.problem.empty()) continue;
    for (std::string const& path : files_written(planned.task)) {
      bool const is_output = planned.task.op->writes && path == planned.task.resolve(planned.task.output());
      if (is_output && (!status_of(path) || wrote_its_output(plan, planned))) continue;
      if (is_output && planned.writes_a_match) {
        fail(errc::refused,
             "{}: the output {} is also a match of the job's glob, and {} has no record that the job wrote it; write "
             "to another folder, or delete the file",
             place_of(planned.entry), path, plan.out);
      }
      guard.add_written(path, i);
    }
  }
  for (std::size_t i = 0; i < plan.jobs.size(); ++i) {
    planned_job const& planned = plan.jobs[i];
    // An op refuses its own inputs when it opens them, which fails that job alone.
    auto const waits_for = [&](std::size_t writer) { return writer == i || contains(planned.after, writer); };
    with_context(place_of(planned.entry), [&] { guard.check(planned.task, waits_for); });
  }
}

/// The manifest's order as far as dependencies allow, with the jobs that share a first input brought together.
std::vector<std::size_t> dependency_order(std::vector<planned_job> const& jobs) {
  std::vector<std::size_t> waiting(jobs.size());
  std::vector<std::vector<std::size_t>> followers(jobs.size());
  std::map<std::string, std::size_t> first_with_base;
  auto const rank = [&](std::size_t i) {
    return std::pair{first_with_base.emplace(jobs[i].task.inputs.at(0), i).first->second, i};
  };
  std::set<std::pair<std::size_t, std::size_t>> ready;
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    waiting[i] = jobs[i].after.size();
    for (std::size_t const earlier : jobs[i].after) followers[earlier].push_back(i);
    if (waiting[i] == 0) ready.insert(rank(i));
  }
  std::vector<std::size_t> order;
  while (!ready.empty()) {
    order.push_back(ready.extract(ready.begin()).value().second);
    for (std::size_t const follower : followers[order.back()]) {
      if (--waiting[follower] == 0) ready.insert(rank(follower));
    }
  }
  std::vector<std::string> stuck;
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    if (waiting[i] != 0) stuck.push_back("'" + jobs[i].id + "'");
  }
  if (!stuck.empty()) fail(errc::usage, "the jobs {} wait for each other's outputs in a cycle", join_some(stuck, 6));
  return order;
}

run_plan without_order(manifest const& source, std::vector<planned_job> jobs) {
  run_plan plan{source.out, source.summaries, std::move(jobs), {}};
  for (char const* name : {"index.html", "summary.json"}) plan.summaries.push_back(join_path(plan.out, name));
  return plan;
}

run_plan plan_unnamed(manifest const& source) {
  run_plan plan = without_order(source, expand_jobs(source));
  check_ids(plan.jobs);
  for (planned_job& planned : plan.jobs) add_own_report(plan, planned);
  std::map<std::string, std::size_t> const producers = check_outputs(plan, source.path);
  check_output_folders(plan, producers, source.path);
  link_dependencies(plan, producers);
  guard_inputs(plan);
  return plan_of_jobs(source, std::move(plan.jobs));
}

}  // namespace

std::string run_plan::report_path(planned_job const& planned) const { return join_path(out, planned.id + ".json"); }

run_plan plan_of_jobs(manifest const& source, std::vector<planned_job> jobs) {
  check_ids(jobs);
  run_plan plan = without_order(source, std::move(jobs));
  plan.order = dependency_order(plan.jobs);
  std::vector<std::string> written = plan.summaries;
  for (planned_job const& planned : plan.jobs)
    std::ranges::move(planned.task.written_paths(), std::back_inserter(written));
  for (std::string const& path : written) {
    for (std::string place = canonical_path(path); plan.written_places.insert(place).second;) place = parent_of(place);
  }
  return plan;
}

std::string signature_of(job const& task) {
  std::map<std::string, value> sorted;
  for (member const& entry : task.options) sorted.emplace(entry.key, entry.content);
  for (char const* name : machine_options) sorted.erase(name);
  object options;
  for (auto const& [key, content] : sorted) options.add(key, content);
  return to_json(array{task.op->name, task.inputs, options});
}

std::uint64_t bytes_on_disk(job const& task) {
  std::uint64_t bytes = 0;
  try {
    for (std::string const& input : task.inputs) {
      std::string const path = task.resolve(input);
      bool const stands_for_folder = path.ends_with(".index.json") && !is_web_address(path);
      for (std::string const& file :
           checkpoint_files_under(*task.files, stands_for_folder ? parent_of(absolute_path(path)) : path))
        bytes += task.files->status(file).value_or(file_status{}).size;
    }
  } catch (remote_error const&) {
    // The job will say so for itself.
  }
  return bytes;
}

run_plan plan_run(manifest const& source) {
  return with_context(source.path.empty() ? "manifest" : source.path, [&] { return plan_unnamed(source); });
}

}  // namespace gpudiff
