#pragma once

#include "engine/write/rewrite.hpp"
#include "ops/framework/context.hpp"

// What a writing op does besides, when its output is a folder.
namespace gpudiff {

/// What is to lie beside the weights.
struct companions {
  std::vector<side_file> files{};
  /// What else lay there, but for the weights that were read.
  std::vector<std::string> not_copied{};
  /// They were made for exactly these weights, and need no correction.
  bool are_verbatim = false;
  /// Of the one file of weights, for a loader that needs no config.
  std::string lone_file{};

  [[nodiscard]] bool has_config() const;
};

/// For a side file that the output will not have as it was: a refusal if a loader needs it, else a warning.
void report_lost_file(op_context& context, std::string const& name, std::string const& problem);

/// An input's. They become files that the job's result depends on.
companions companions_of(op_context& context, model const& input);

/// Throws if the job's output is a folder that must not be replaced. Call it once all inputs are open.
output_target checked_target(op_context& context);

/// Sets the plan's `folder`, and the metadata that loaders need. `first` says which tensors are parts of one weight.
void plan_folder(op_context& context, model const& first, companions const& beside, bool is_decoded,
                 rewrite_plan& plan);

/// Adds `files` and `not_copied`.
void describe_folder(report& result, std::span<written_file const> files, std::vector<std::string> const& not_copied);

}  // namespace gpudiff
