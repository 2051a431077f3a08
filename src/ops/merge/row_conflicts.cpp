#include "ops/merge/mismatches.hpp"

#include <algorithm>

#include "core/json.hpp"
#include "core/text.hpp"
#include "formats/folders/vocabulary.hpp"
#include "io/paths.hpp"

namespace gpudiff {
namespace {

/// The names that the inputs so far give to rows. It keeps the first disagreement.
class row_register {
 public:
  void add(row_names const& rows, std::string const& path) {
    for (auto const& [row, name] : rows) {
      auto const& [known_name, known_path] = names_.try_emplace(row, name, &path).first->second;
      if (known_name == name || conflict_) continue;
      conflict_ = {row, formatted("{} in {}, but {} in {}", to_json(known_name), *known_path, to_json(name), path)};
    }
  }

  struct conflict {
    std::uint64_t row;
    std::string meanings;
  };
  [[nodiscard]] std::optional<conflict> const& first_conflict() const { return conflict_; }

 private:
  std::map<std::uint64_t, std::pair<std::string, std::string const*>> names_;
  std::optional<conflict> conflict_;
};

struct stored_tokenizer {
  model const* owner;
  std::vector<side_file> files{};
  std::string digests{};
};

/// By the start of the names of the tensors that it is for: in a pipeline, tokenizer_2 is text_encoder_2's.
std::map<std::string, stored_tokenizer> tokenizers_of(op_context& context, model const& input) {
  std::map<std::string, stored_tokenizer> found;
  if (input.index->format == file_format::gguf) return {{"", {&input, {}, input.path}}};
  for (side_file const& file : context.open_side_files(input, holds_vocabulary)) {
    std::string const folder = parent_of(file.name);
    if (!folder.empty() && !folder.starts_with("tokenizer")) continue;
    std::string const prefix = folder.empty() ? "" : replace_all(folder, "tokenizer", "text_encoder") + ".";
    stored_tokenizer& tokenizer = found.try_emplace(prefix, stored_tokenizer{&input}).first->second;
    tokenizer.files.push_back(file);
    tokenizer.digests += file.name + file.digest();
  }
  return found;
}

bool has_row(tensor const& entry, std::uint64_t row) {
  return std::ranges::any_of(entry.dims, [&](std::uint64_t size) { return size > row; });
}

bool is_indexed_by_token(tensor const& entry, value const& config) {
  if (any_glob_matches({"*pos*", "*token_type*", "*patch*", "*[Nn]orm*"}, entry.name)) return false;
  return (!entry.dims.empty() && config["vocab_size"].if_count() == entry.dims[0]) ||
         any_glob_matches({"*embed_tokens*", "*word_embeddings*", "*tok_embeddings*", "*token_emb*", "*embed_in*",
                           "*embed_out*", "*embeddings.weight", "*wte.*", "*shared.weight", "*lm_head*",
                           "output.weight", "*predictions.decoder.*", "*predictions.bias", "*vocab_projector*"},
                          entry.name);
}

void add_token_conflicts(op_context& context, std::vector<model> const& inputs,
                         std::map<tensor const*, std::string>& found) {
  std::map<std::string, std::vector<stored_tokenizer>> distinct;
  for (model const& input : inputs) {
    for (auto& [prefix, tokenizer] : tokenizers_of(context, input)) {
      std::vector<stored_tokenizer>& known = distinct[prefix];
      if (std::ranges::find(known, tokenizer.digests, &stored_tokenizer::digests) == known.end())
        known.push_back(std::move(tokenizer));
    }
  }
  for (auto const& [prefix, tokenizers] : distinct) {
    if (tokenizers.size() == 1) continue;  // Equal files need no parsing.
    row_register tokens;
    for (stored_tokenizer const& one : tokenizers)
      tokens.add(
          without_reserved(one.files.empty() ? tokens_of_gguf(one.owner->index->metadata) : read_tokens(one.files)),
          one.owner->path);
    auto const& conflict = tokens.first_conflict();
    if (!conflict) continue;
    for (tensor const* entry : inputs[0].tensors) {
      if (entry->name.starts_with(prefix) && has_row(*entry, conflict->row) &&
          is_indexed_by_token(*entry, inputs[0].index->settings_in("config.json", prefix)))
        found[entry] = formatted("has a row for each token, and the tokenizers differ: id {} is {}", conflict->row,
                                 conflict->meanings);
    }
  }
}

void add_label_conflicts(std::vector<model> const& inputs, std::map<tensor const*, std::string>& found) {
  row_register labels;
  for (model const& input : inputs)
    labels.add(without_reserved(labels_in(input.index->settings_in("config.json"))), input.path);
  auto const& conflict = labels.first_conflict();
  if (!conflict) return;
  std::size_t const count = inputs[0].index->settings_in("config.json")["id2label"].members().size();
  for (tensor const* entry : inputs[0].tensors) {
    if (!entry->dims.empty() && (count == 0 || entry->dims[0] == count) && has_row(*entry, conflict->row) &&
        any_glob_matches({"*classifi*", "score.*", "*.score.*"}, entry->name))
      found[entry] = formatted("has a row for each label, and the configs differ: label {} is {}", conflict->row,
                               conflict->meanings);
  }
}

}  // namespace

std::map<tensor const*, std::string> find_row_conflicts(op_context& context, std::vector<model> const& inputs) {
  std::map<tensor const*, std::string> found;
  add_token_conflicts(context, inputs, found);
  add_label_conflicts(inputs, found);
  return found;
}

}  // namespace gpudiff
