#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "audit/audit_job.hpp"
#include "audit/rules/record.hpp"
#include "audit/runs/series.hpp"

namespace gpudiff::audit {

/// The records of one run under OUT/.gpudiff/audit, a file for each checkpoint. Without --resume it holds nothing.
class state_folder {
 public:
  /// A run is known by its folder, the pattern of its names, and the options that verdicts depend on.
  state_folder(audit_job const& context, series const& run);

  /// The checkpoints in the run's folder that were audited, in order.
  [[nodiscard]] std::vector<std::string> recorded() const;
  /// Those of them that are gone.
  [[nodiscard]] std::vector<std::string> deleted() const;
  [[nodiscard]] bool has_record(std::string const& path) const;

  /// `present`, with the checkpoints that were audited and have since been deleted, each in its place.
  [[nodiscard]] std::vector<std::string> with_deleted(std::span<save const> present) const;

  void clear_leftovers(std::span<save const> present, bool is_extra) const;

  /// A record that cannot be read gives a warning, and the checkpoint is audited again.
  [[nodiscard]] std::optional<record> load(std::string const& path, bool is_extra) const;
  void store(record const& entry, bool is_extra) const;

  void forget(std::string const& path) const;
  /// Moves all records to a folder that no audit reads, and returns that.
  [[nodiscard]] std::string set_aside() const;

  /// Whether the run's folder is known to have been made anew since `note_run_folder`.
  [[nodiscard]] bool is_run_folder_another() const;
  void note_run_folder() const;

  /// The same whichever folder gpudiff is run from.
  [[nodiscard]] std::string key_of(std::string const& path) const;

 private:
  [[nodiscard]] std::string file_of(std::string const& path, bool is_extra) const;
  [[nodiscard]] std::optional<std::int64_t> birth_of_run_folder() const;
  [[nodiscard]] std::optional<std::int64_t> noted_birth() const;

  audit_job const& context_;
  std::string run_folder_;
  std::string folder_;
};

/// History is found by the name of a run's folder, and that name may have passed to another run, or training may have
/// gone back. This takes out the records of deleted checkpoints that did not lead to those `present`.
void keep_own_history(audit_job const& context, state_folder const& state, std::span<save const> present);

}  // namespace gpudiff::audit
