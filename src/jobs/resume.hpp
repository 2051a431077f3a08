#pragma once

#include <optional>
#include <span>

#include "io/observed_store.hpp"
#include "jobs/job_record.hpp"
#include "jobs/run_plan.hpp"

// A job leaves OUT/.gpudiff/<id>.json, written last, which says how it ended, what it was made from and what it made.
// --resume and `collect` both go by it.
namespace gpudiff {

struct stored_result {
  job_record record;
  std::string run_id;
  /// All that it asked of its inputs.
  std::vector<observation> evidence{};
  /// Then `evidence` is as it was stored, with the outputs.
  bool is_recalled = false;
};

/// `may_read` lets the proofs of its outputs read them.
void remember_result(run_plan const& plan, planned_job const& planned, stored_result const& result, bool may_read);

enum class recall_purpose {
  /// Every file must be proved the same.
  reuse,
  /// A file that was read on another machine may be that one's own copy, and then only its size and time are compared.
  summary,
};

/// The stored result, if the job's options, inputs and outputs and gpudiff's version are all as they were.
std::optional<stored_result> recall_result(run_plan const& plan, planned_job const& planned, recall_purpose purpose);

/// While it lives, the output folder records that the job is writing. A kill between the output and the state leaves
/// it.
class output_claim {
 public:
  output_claim(run_plan const& plan, planned_job const& planned);
  output_claim(output_claim const&) = delete;
  output_claim& operator=(output_claim const&) = delete;
  ~output_claim();

 private:
  std::string path_;
};

/// Whether the file at a writing job's output is what an earlier run of that job, of any version, left there.
bool wrote_its_output(run_plan const& plan, planned_job const& planned);

/// Removes the temporary files that a killed run of these jobs left, and nobody else's.
void clear_leftovers(run_plan const& plan, std::span<std::size_t const> jobs);

}  // namespace gpudiff
