#include "formats/folders/vocabulary.hpp"

#include <algorithm>
#include <array>

#include "core/json.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "io/paths.hpp"

namespace gpudiff {
namespace {

bool is_reserved(std::string const& name) {
  static std::vector<std::string> const forms{"<|reserved_*",  "<|reserved*|>", "<unused*>",        "[[]unused*]",
                                              "[[]PAD[0-9]*]", "<|dummy*|>",    "<|placeholder*|>", "[[]control_*]",
                                              "<SPECIAL_*>",   "label_[0-9]*"};
  return !name.empty() && contains("<[l", name[0]) && any_glob_matches(forms, name);
}

void name_row(row_names& rows, std::optional<std::uint64_t> row, std::string const& name) {
  if (row) rows[*row] = replace_all(name, "\u2581", " ");  // Converters spell SentencePiece's space either way.
}

std::optional<std::uint64_t> row_in(std::string const& key) {
  return is_number(key) && key.size() < 19 ? std::optional<std::uint64_t>{std::stoull(key)} : std::nullopt;
}

/// Tokens with their ids, or as Unigram has them, a list of tokens with their scores.
void add_vocab(row_names& rows, value const& vocab) {
  for (auto const& [token, id] : vocab.members()) name_row(rows, id.if_count(), token);
  for (std::size_t i = 0; i < vocab.items().size(); ++i) {
    if (array const& entry = vocab.items()[i].items(); !entry.empty()) name_row(rows, i, entry[0].text());
  }
}

std::uint64_t take_varint(std::string_view& bytes) {
  std::uint64_t number = 0;
  for (unsigned shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    auto const byte = static_cast<unsigned char>(bytes[0]);
    bytes.remove_prefix(1);
    number |= std::uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return number;
  }
  fail(errc::corrupt_file, "it is not a whole SentencePiece model");
}

/// The content of the first field, if that is number 1 and has a length.
std::optional<std::string_view> take_first_field(std::string_view& message) {
  if (!message.starts_with('\n')) return std::nullopt;
  message.remove_prefix(1);
  std::uint64_t const length = take_varint(message);
  if (length > message.size()) fail(errc::corrupt_file, "it is not a whole SentencePiece model");
  std::string_view const content = message.substr(0, length);
  message.remove_prefix(length);
  return content;
}

/// A SentencePiece model is a protobuf message that starts with its pieces, and each piece starts with its text.
/// Another kind of file under that name, such as Llama 3's, has none.
void add_pieces(row_names& rows, std::string_view model) {
  for (std::uint64_t id = 0; auto piece = take_first_field(model); ++id)
    name_row(rows, id, std::string{take_first_field(*piece).value_or("")});
}

void add_file(row_names& rows, std::string const& name, side_file const& file) {
  if (extension_of(name) == ".model") return add_pieces(rows, file.small_content());
  std::string const text = file.text();
  if (name == "vocab.txt") {
    std::vector<std::string> const lines = split(replace_all(text, "\r\n", "\n"), '\n');
    for (std::size_t i = 0; i < lines.size() - (lines.back().empty() ? 1 : 0); ++i) name_row(rows, i, lines[i]);
    return;
  }
  value const content = parse_python_json(text);
  if (name == "tokenizer.json") {
    add_vocab(rows, content["model"]["vocab"]);
    for (value const& added : content["added_tokens"].items())
      name_row(rows, added["id"].if_count(), added["content"].text());
  } else if (name == "tokenizer_config.json") {
    for (auto const& [id, added] : content["added_tokens_decoder"].members())
      name_row(rows, row_in(id), added["content"].text());
  } else {
    add_vocab(rows, content);
  }
}

/// A loader takes the first of these that there is, and then the added tokens.
constexpr std::array whole_vocabularies{"tokenizer.json", "vocab.json", "vocab.txt", "tokenizer.model", "spiece.model"};
constexpr std::array added_vocabularies{"added_tokens.json", "tokenizer_config.json"};

}  // namespace

bool holds_vocabulary(std::string const& name) {
  return contains(whole_vocabularies, file_name_of(name)) || contains(added_vocabularies, file_name_of(name));
}

std::string name_of_vocabulary(std::span<side_file const> files) {
  for (char const* name : whole_vocabularies) {
    if (std::ranges::count(files, name, [](side_file const& one) { return file_name_of(one.name); }) != 0) return name;
  }
  return {};
}

row_names read_tokens(std::span<side_file const> files) {
  row_names rows;
  std::vector<std::string> names{name_of_vocabulary(files)};
  append(names, added_vocabularies);
  for (std::string const& name : names) {
    auto const file = std::ranges::find(files, name, [](side_file const& one) { return file_name_of(one.name); });
    if (file != files.end()) with_context(file->where.data->origin(), [&] { add_file(rows, name, *file); });
  }
  return rows;
}

row_names without_reserved(row_names rows) {
  std::erase_if(rows, [](auto const& row) { return is_reserved(row.second); });
  return rows;
}

row_names tokens_of_gguf(object const& metadata) {
  row_names rows;
  lazy_array const* const tokens = metadata["tokenizer.ggml.tokens"].if_lazy();
  for (std::size_t i = 0; tokens != nullptr && i < tokens->size; ++i) name_row(rows, i, tokens->item(i).text());
  return rows;
}

row_names labels_in(value const& config) {
  row_names rows;
  for (auto const& [id, label] : config["id2label"].members()) name_row(rows, row_in(id), lower_case(label.text()));
  return rows;
}

}  // namespace gpudiff
