#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "formats/runs/series.hpp"
#include "ops/framework/context.hpp"
#include "rules/record.hpp"

namespace gpudiff::audit {

/// The records of one run under OUT/.gpudiff/audit, a file for each checkpoint. Without --resume it holds nothing.
class state_folder {
 public:
  /// A run is known by its folder, the pattern of its names, and the options that verdicts depend on.
  state_folder(op_context& context, series const& run);

  /// `present`, with the checkpoints that were audited and have since been deleted, each in its place.
  [[nodiscard]] std::vector<std::string> with_deleted(std::span<save const> present) const;

  void clear_leftovers(std::span<save const> present, bool is_extra) const;

  /// A record that cannot be read gives a warning, and the checkpoint is audited again.
  [[nodiscard]] std::optional<record> load(std::string const& path, bool is_extra) const;
  void store(record const& entry, bool is_extra) const;

  /// The same whichever folder gpudiff is run from.
  [[nodiscard]] std::string key_of(std::string const& path) const;

 private:
  [[nodiscard]] std::string file_of(std::string const& path, bool is_extra) const;

  op_context& context_;
  std::string run_folder_;
  std::string folder_;
};

}  // namespace gpudiff::audit
