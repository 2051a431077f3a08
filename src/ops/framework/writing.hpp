#pragma once

#include <string>
#include <vector>

#include "ops/framework/folder_output.hpp"

// What all writing ops share: the overflow guard, the care of metadata, and the common part of their reports.
namespace gpudiff {

/// `source` under its own name and shape, as `type`.
output_tensor cast_of(tensor const& source, dtype type);
inline output_tensor copy_of(tensor const& source) { return cast_of(source, source.type); }
inline output_tensor copy_of(tensor const& source, std::string name) {
  return {{std::move(name), source.type, source.dims}, {&source}};
}

/// What a cast of the model to `wanted` makes of this tensor. A scale may only be widened.
dtype type_after_cast(tensor const& entry, dtype wanted);

/// The dtype for a model's quantized weights once they are decoded: that of most of its others.
dtype type_for_decoded(checkpoint const& index);
inline bool is_coded(tensor const& entry) { return entry.is_packed() || is_blocked(entry.type); }

/// Guards against the selected tensors whose quantization is not understood, by its cause.
void require_decoded(op_context& context, model const& input);

/// Without the keys that hash the file's own weights.
object without_own_hashes(object metadata);

struct output_request {
  std::vector<output_tensor> tensors{};
  /// In place of the first input's, less its stale hashes.
  std::optional<object> metadata{};
  object extra_metadata{};
  /// For a folder, in place of the first input's.
  std::optional<companions> beside{};
  /// In place of the first input's, if it is not empty.
  std::vector<side_file> tokenizer{};
  /// The first input has packed weights, and the output none.
  bool is_decoded = false;
  combining_hooks combining{};
  /// Tensors whose digests `before_commit` needs. It may refuse, or fill in placeholders of the metadata.
  std::vector<tensor const*> digested{};
  std::function<void(digest_collector const&, object& metadata)> before_commit{};
};

/// Writes the job's output, and returns `describe_output` of it.
report write_output(op_context& context, std::vector<model> const& inputs, output_request request);
report write_output(op_context& context, std::vector<model> const& inputs, std::vector<output_tensor> tensors);

/// A report with `models`, `output`, `written`, `bytes`, `overflowed`, `underflowed` and a verdict.
report describe_output(job const& task, std::vector<model> const& inputs, std::vector<tensor_header> tensors,
                       rewrite_result const& written);

/// Adds a list of names to a report. With a title, people see it too.
void add_names(report& result, std::string const& key, std::vector<std::string> const& names,
               std::string const& title = {});

}  // namespace gpudiff
