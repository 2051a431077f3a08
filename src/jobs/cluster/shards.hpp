#pragma once

#include <string>

#include "jobs/run_job.hpp"
#include "jobs/run_plan.hpp"

// Shards share only the output folder, and use only create, link and rename there, which NFS and Lustre keep atomic.
namespace gpudiff {

struct shard_choice {
  unsigned index;
  unsigned count;
};

/// Reads "I/N".
shard_choice parse_shard(std::string const& text);

/// Where a run keeps its plan and scripts. Throws for an id that cannot be a folder's name.
std::string run_folder(std::string const& out, std::string const& run_id);

/// The plan of a run: the one that is frozen, or else this manifest's as expanded now, which is frozen for the others.
run_plan freeze_plan(manifest const& source, std::string const& run_id, unsigned count, run_environment& environment);

/// The frozen plan, or for a run that has none, the manifest as expanded now.
run_plan plan_to_collect(manifest const& source, std::string const& run_id);

/// The run that a shard without --run-id belongs to. It joins the latest run of this manifest, unless it has taken
/// part in that one already: then this is the next night. With `resume` it goes back to a run that it did not finish.
std::string join_unnamed_run(manifest const& source, shard_choice shard, bool resume);
void mark_shard_finished(std::string const& out, std::string const& run_id, unsigned index);

}  // namespace gpudiff
