#pragma once

#include <map>
#include <span>
#include <string>

#include "formats/checkpoint.hpp"
#include "formats/folders/side_files.hpp"

namespace gpudiff {

/// What the rows of a tensor stand for, by their numbers: the tokens of an embedding, or the labels of a classifier.
using row_names = std::map<std::uint64_t, std::string>;

/// Whether a file of this name says which token has which id.
bool holds_vocabulary(std::string const& name);

/// From the files of one tokenizer: tokenizer.json, vocab.json, vocab.txt or a SentencePiece model, and the tokens that
/// were added to it. Throws for one that cannot be read.
row_names read_tokens(std::span<side_file const> files);
/// The one that `read_tokens` takes, but for added tokens. Empty if there is none.
std::string name_of_vocabulary(std::span<side_file const> files);
row_names tokens_of_gguf(object const& metadata);

/// From a config's `id2label`.
row_names labels_in(value const& config);

/// Less the rows that are only reserved, such as `<unused5>` or `LABEL_1`.
row_names without_reserved(row_names rows);

}  // namespace gpudiff
