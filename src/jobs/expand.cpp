#include "jobs/expand.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/error.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "formats/folders/folder.hpp"
#include "io/paths.hpp"
#include "jobs/path_patterns.hpp"

namespace gpudiff {
namespace {

constexpr std::string_view name_placeholder = "{name}";

bool is_glob(job const& task, std::string const& input) {
  if (!has_wildcard(input) || is_web_address(input)) return false;
  try {
    return !task.files->status(task.resolve(input));
  } catch (remote_error const&) {
    return false;  // The job will say so for itself.
  }
}

/// What to call a job after an input. A glob's own part says nothing, so the folder before it serves.
std::string input_name(job const& task, std::string path) {
  while (has_wildcard(file_name_of(path)) && is_glob(task, path)) path = parent_of(path);
  std::string const name = file_name_of(path);
  return checkpoint_stem(name.empty() || name == "." || name == ".." ? canonical_path(task.resolve(path)) : name);
}

job with_name(job task, std::string const& name) {
  auto const fill = [&](value const& path) { return value{replace_all(path.text(), name_placeholder, name)}; };
  for (std::string& input : task.inputs) input = fill(input).text();
  if (value const* output = task.options.find("output")) task.options.set("output", fill(*output));
  for (option_spec const& option : task.op->options) {
    if (value const* path = option.is_checkpoint ? task.options.find(option.name) : nullptr)
      task.options.set(option.name, fill(*path));
  }
  if (value const* reports = task.options.find("report")) {
    array filled = vector_from<value>(reports->items(), [&](value const& path) { return fill(path); });
    task.options.set("report", std::move(filled));
  }
  return task;
}

class expander {
 public:
  explicit expander(manifest const& source) {
    for (manifest_entry const& entry : source.entries) {
      auto const globs = [&](std::string const& input) { return is_glob(entry.task, input); };
      if (std::ranges::none_of(entry.task.inputs, globs)) note_output(entry.task);
    }
  }

  std::vector<planned_job> expand(manifest_entry const& entry) {
    try {
      return expand_globs(entry);
    } catch (remote_error const& cause) {
      // A server's fault fails this entry, and not the run.
      planned_job failed = named_job(entry);
      failed.problem = cause.what();
      return {failed};
    }
  }

 private:
  std::vector<planned_job> expand_globs(manifest_entry const& entry) {
    std::vector<std::size_t> globs;
    for (std::size_t i = 0; i < entry.task.inputs.size(); ++i) {
      if (is_glob(entry.task, entry.task.inputs[i])) globs.push_back(i);
    }
    if (globs.empty()) return {one_job(entry)};
    if (entry.task.op->takes_many) {
      std::vector jobs{one_job(entry)};
      note_output(jobs[0].task);
      return jobs;
    }
    if (globs.size() > 1) {
      fail(errc::usage, "only one input of {} may be a glob; write {{name}} in the other to follow it",
           entry.task.op->name);
    }
    std::vector<planned_job> jobs = job_per_match(entry, globs[0]);
    for (planned_job const& planned : jobs) note_output(planned.task);
    return jobs.empty() ? std::vector{one_job(entry)} : jobs;
  }

  void note_output(job const& task) {
    if (task.op->writes) outputs_.push_back(canonical_path(task.resolve(task.output())));
  }

  static planned_job named_job(manifest_entry const& entry) {
    std::string const name = input_name(entry.task, entry.task.inputs.back());
    return {entry.id.empty() ? entry.task.op->name + "-" + name : replace_all(entry.id, name_placeholder, name),
            entry.number, with_name(entry.task, name)};
  }

  [[nodiscard]] planned_job one_job(manifest_entry const& entry) const {
    planned_job planned = named_job(entry);
    std::vector<std::string> inputs;
    for (std::string const& input : planned.task.inputs) {
      std::vector<path_match> matches;
      if (is_glob(entry.task, input)) {
        if (entry.task.op->takes_many) matches = match_paths(input, entry.task, outputs_);
        // On a second run the glob may also match what the first run wrote.
        auto const is_output = [&, &task = planned.task](path_match const& match) {
          return task.op->writes &&
                 canonical_path(task.resolve(match.path)) == canonical_path(task.resolve(task.output()));
        };
        if (std::erase_if(matches, is_output) != 0) planned.writes_a_match = true;
        if (matches.empty()) planned.problem = formatted("{}: the pattern matches no file", entry.task.resolve(input));
      }
      if (matches.empty()) inputs.push_back(input);
      for (path_match const& match : matches) inputs.push_back(match.path);
    }
    planned.task.inputs = std::move(inputs);
    return planned;
  }

  [[nodiscard]] std::vector<planned_job> job_per_match(manifest_entry const& entry, std::size_t glob) const {
    job const& pattern = entry.task;
    std::string id = entry.id.empty() ? pattern.op->name : entry.id;
    if (entry.id.empty() && glob + 1 != pattern.inputs.size() && !contains(pattern.inputs.back(), name_placeholder)) {
      id += "-" + input_name(pattern, pattern.inputs.back());
    }
    if (!contains(id, name_placeholder)) id += "-{name}";

    std::vector<planned_job> jobs;
    std::set<std::string> own_outputs;
    for (path_match const& match : match_paths(pattern.inputs[glob], pattern, outputs_)) {
      jobs.push_back({replace_all(id, name_placeholder, match.name), entry.number, with_name(pattern, match.name)});
      job& task = jobs.back().task;
      task.inputs[glob] = match.path;
      std::string const output = task.op->writes ? canonical_path(task.resolve(task.output())) : "";
      if (output != canonical_path(task.resolve(match.path))) own_outputs.insert(output);
    }
    // On a second run the glob may also match what the first run wrote.
    std::set<std::string> left_out;
    std::erase_if(jobs, [&](planned_job const& planned) {
      std::string const input = canonical_path(pattern.resolve(planned.task.inputs[glob]));
      if (own_outputs.contains(input)) left_out.insert(input);
      return own_outputs.contains(input);
    });
    for (planned_job& planned : jobs)
      planned.writes_a_match =
          pattern.op->writes && left_out.contains(canonical_path(pattern.resolve(planned.task.output())));
    return jobs;
  }

  std::vector<std::string> outputs_;
};

}  // namespace

std::vector<planned_job> expand_jobs(manifest const& source) {
  expander globs{source};
  std::vector<planned_job> jobs;
  std::vector<std::size_t> unnamed;
  std::set<std::string> taken;
  for (manifest_entry const& entry : source.entries) {
    for (planned_job& planned : with_context(place_of(entry.number), [&] { return globs.expand(entry); })) {
      if (entry.id.empty()) {
        unnamed.push_back(jobs.size());
      } else {
        taken.insert(planned.id);
      }
      jobs.push_back(std::move(planned));
    }
  }
  // Ids that gpudiff made up must not clash: many models are called model.safetensors.
  std::map<std::string, std::size_t> uses;
  for (std::size_t const i : unnamed) {
    std::string const wanted = jobs[i].id;
    while (!taken.insert(jobs[i].id).second) jobs[i].id = formatted("{}-{}", wanted, ++uses[wanted] + 1);
  }
  return jobs;
}

}  // namespace gpudiff
