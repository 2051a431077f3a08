#include "jobs/cluster/shards.hpp"

#include <algorithm>
#include <charconv>

#include "core/hash.hpp"
#include "core/json.hpp"
#include "core/ranges.hpp"
#include "io/atomic_file.hpp"
#include "io/paths.hpp"
#include "jobs/cluster/balance.hpp"
#include "jobs/make_job.hpp"

namespace gpudiff {
namespace {

/// Format 2 adds `revisions` to format 1, and keeps names that are not UTF-8.
constexpr std::uint64_t plan_format = 2;
constexpr std::size_t largest_plan = 1'000'000'000;

std::string hash_of(manifest const& source) {
  std::string text;
  for (manifest_entry const& entry : source.entries) text += entry.id + signature_of(entry.task);
  return hex_hash(text).substr(0, 16);
}

/// Shards start at different times, and a branch on the hub may move between them.
object pin_revisions(run_plan const& plan, store const& files) {
  for (planned_job const& planned : plan.jobs) {
    std::vector<std::string> paths = planned.task.further_inputs();
    append(paths, planned.task.inputs);
    paths.push_back(planned.task.option("tables").text());
    for (std::string const& path : paths) {
      try {
        if (path.starts_with("hf://")) static_cast<void>(files.status(path));
      } catch (remote_error const&) {
        // The job will say so for itself.
      }
    }
  }
  object commits;
  for (auto const& [revision, commit] : files.revisions()) commits.add(revision, commit);
  return commits;
}

value to_value(run_plan const& plan, manifest const& source, unsigned count) {
  array jobs;
  for (planned_job const& planned : plan.jobs) {
    object options = planned.task.options;
    for (char const* name : machine_options) options.erase(name);
    jobs.emplace_back(object{{"id", planned.id},
                             {"entry", planned.entry},
                             {"op", planned.task.op->name},
                             {"inputs", planned.task.inputs},
                             {"options", std::move(options)},
                             {"problem", planned.problem},
                             {"after", array(planned.after.begin(), planned.after.end())},
                             {"shard", planned.shard}});
  }
  return with_bytes_escaped(object{{"format", plan_format},
                                   {"manifest", hash_of(source)},
                                   {"shards", count},
                                   {"revisions", pin_revisions(plan, *source.files)},
                                   {"jobs", std::move(jobs)}});
}

/// Each node keeps its own --threads and --device.
planned_job job_from(value const& stored, manifest const& source, std::size_t jobs) {
  planned_job planned{stored["id"].text(),
                      stored["entry"].if_count().value_or(0),
                      {&op_named(stored["op"].text()), stored["inputs"].texts(), source.folder,
                       stored["options"].members(), source.files},
                      stored["problem"].text()};
  require_input_count(planned.task);
  for (auto const& [key, content] : planned.task.options) {
    option_spec const* const option = planned.task.op->find(key);
    if (option == nullptr || option->name != key)
      fail(errc::corrupt_file, "{} has no option '{}'", planned.task.op->name, key);
    normalise(*option, content);
  }
  planned.shard = static_cast<unsigned>(stored["shard"].if_count().value_or(0));
  for (value const& earlier : stored["after"].items()) planned.after.push_back(earlier.if_count().value_or(0) % jobs);
  for (char const* name : machine_options) {
    value const* const own =
        planned.entry < source.entries.size() ? source.entries[planned.entry].task.options.find(name) : nullptr;
    if (own != nullptr) planned.task.options.set(name, *own);
  }
  return planned;
}

value read_plan(std::string const& path) {
  return with_context(path, [&] {
    value stored = parse_json(read_whole_file(path, largest_plan));
    std::uint64_t const format = stored["format"].if_count().value_or(0);
    if (format < 1 || format > plan_format)
      fail(errc::unsupported, "this plan is of a format that this gpudiff does not know");
    return format == 1 ? stored : with_bytes_restored(stored);
  });
}

run_plan plan_from(std::string const& path, value const& stored, manifest const& source) {
  return with_context(path + ": the plan is damaged", [&] {
    pinned_revisions commits;
    for (auto const& [revision, commit] : stored["revisions"].members()) commits[revision] = commit.text();
    source.files->pin(commits);
    std::vector<planned_job> jobs;
    for (value const& entry : stored["jobs"].items())
      jobs.push_back(job_from(entry, source, stored["jobs"].items().size()));
    return plan_of_jobs(source, std::move(jobs));
  });
}

std::string marker(std::string const& out, std::string const& run_id, char const* event, unsigned index) {
  return join_path(run_folder(out, run_id), formatted("{}-{}", event, index));
}

}  // namespace

shard_choice parse_shard(std::string const& text) {
  shard_choice shard{};
  char const* const end = text.data() + text.size();
  auto const first = std::from_chars(text.data(), end, shard.index);
  auto const second = std::from_chars(std::min(first.ptr + 1, end), end, shard.count);
  if (first.ec != std::errc{} || *first.ptr != '/' || second.ec != std::errc{} || second.ptr != end ||
      shard.index >= shard.count || shard.count > 1 << 20) {
    fail(errc::usage, "--shard '{}': expected I/N, where I counts from 0 to N - 1", text);
  }
  return shard;
}

std::string run_folder(std::string const& out, std::string const& run_id) {
  if (run_id.empty() || run_id.starts_with('.') || contains(run_id, '/')) {
    fail(errc::usage, "--run-id '{}': expected a name without '/' that does not start with a dot", run_id);
  }
  return join_path(out, ".gpudiff/runs/" + run_id);
}

run_plan freeze_plan(manifest const& source, std::string const& run_id, unsigned count, run_environment& environment) {
  std::string const path = join_path(run_folder(source.out, run_id), "plan.json");
  if (!status_of(path)) {
    run_plan plan = plan_run(source);
    assign_shards(plan, count);
    publish_file_once(path, to_indented_json(to_value(plan, source, count)));
  }
  // Read back even our own: another shard may have been first.
  value const stored = read_plan(path);
  if (stored["shards"].if_count() != count) {
    fail(errc::usage, "{}: the run '{}' has {} shards, not {}; give another --run-id", path, run_id,
         to_json(stored["shards"]), count);
  }
  if (stored["manifest"].text() != hash_of(source)) {
    environment.log(log_level::warning,
                    formatted("the manifest has changed since the run '{}' began; its jobs stay as they were", run_id));
  }
  return plan_from(path, stored, source);
}

run_plan plan_to_collect(manifest const& source, std::string const& run_id) {
  std::string const path = run_id.empty() ? "" : join_path(run_folder(source.out, run_id), "plan.json");
  return status_of(path) ? plan_from(path, read_plan(path), source) : plan_run(source);
}

std::string join_unnamed_run(manifest const& source, shard_choice shard, bool resume) {
  auto const id = [stem = formatted("{}-of-{}", hash_of(source), shard.count)](unsigned number) {
    return formatted("{}.{}", stem, number);
  };
  unsigned number = 1;
  while (is_folder(run_folder(source.out, id(number + 1)))) ++number;
  if (resume && status_of(marker(source.out, id(number), "started", shard.index)) &&
      !status_of(marker(source.out, id(number), "finished", shard.index)))
    return id(number);
  while (!publish_file_once(marker(source.out, id(number), "started", shard.index), "")) ++number;
  return id(number);
}

void mark_shard_finished(std::string const& out, std::string const& run_id, unsigned index) {
  publish_file_once(marker(out, run_id, "finished", index), "");
}

}  // namespace gpudiff
