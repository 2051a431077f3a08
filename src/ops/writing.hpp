#pragma once

#include <string>
#include <vector>

#include "engine/rewrite.hpp"
#include "ops/context.hpp"

// What all writing ops share: the overflow guard, the care of metadata, and the common part of their reports.
namespace gpudiff {

/// `source` under its own name and shape, as `type`.
output_tensor cast_of(tensor const& source, dtype type);
inline output_tensor copy_of(tensor const& source) { return cast_of(source, source.type); }

/// Writes the job's output with the first input's metadata, less stale hashes, and with `extra_metadata`.
/// The report has `models`, `output`, `written`, `bytes`, `overflowed`, `underflowed` and a verdict.
report write_output(op_context& context, std::vector<model> const& inputs, std::vector<output_tensor> tensors,
                    object const& extra_metadata = {});

/// Adds a list of names to a report. With a title, people see it too.
void add_names(report& result, std::string const& key, std::vector<std::string> const& names,
               std::string const& title = {});

}  // namespace gpudiff
