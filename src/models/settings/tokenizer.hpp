#pragma once

#include <span>
#include "formats/folders/side_files.hpp"
#include "models/settings/settings.hpp"

namespace gpudiff {

/// Whether a file of this name is part of a tokenizer.
bool belongs_to_tokenizer(std::string const& name);

/// Puts another tokenizer in the place of the one among `files`, unless it is empty.
void replace_tokenizer(std::vector<side_file>& files, std::span<side_file const> tokenizer);

/// Compares two tokenizers by what they hold, in whichever files: ids, merges, special tokens, steps and chat template.
/// `prefix` goes before the keys.
void compare_tokenizers(std::span<side_file const> a, std::span<side_file const> b, std::string const& prefix,
                        settings_comparison& result);

/// The ids, merges and template that both have.
void compare_tokenizer_with_gguf(std::span<side_file const> files, object const& metadata, bool gguf_is_a,
                                 settings_comparison& result);

}  // namespace gpudiff
