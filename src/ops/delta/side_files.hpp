#pragma once

#include "formats/exact_delta/write.hpp"
#include "ops/framework/folder_output.hpp"

// A fine-tune may have another config or tokenizer than its base, so a delta takes them along where it can.
namespace gpudiff {

/// For an exact delta: the tuned model's side files, with the content of those that differ from the base's.
std::vector<exact::indexed_file> index_side_files(op_context& context, model const& base, model const& tuned);

/// The tuned model's side files, as far as the delta has them. None if it knows nothing of them.
std::optional<companions> restore_side_files(op_context& context, model const& base, model const& delta);

}  // namespace gpudiff
