#include "models/settings/tokenizer.hpp"

#include <algorithm>
#include "core/json.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "formats/folders/vocabulary.hpp"
#include "io/paths.hpp"

namespace gpudiff {
namespace {

using file_list = std::span<side_file const>;

struct tokenizer_content {
  row_names tokens{};
  /// The name of the file that they came from, but for those that were added.
  std::string vocabulary_file{};
  array merges{};
  /// The text of each special token, and the switches of tokenizer_config.json.
  setting_list options{};
  /// What tokenizer.json does to a text before and after it looks up the tokens.
  setting_list steps{};
  /// A model's own tokenizer class builds those steps in code, whatever the file says.
  bool takes_steps_from_file = true;
  /// By name.
  object templates{};
};

bool is_template_file(std::string const& name) {
  return any_glob_matches({"chat_template.jinja", "*additional_chat_templates/*.jinja", "*/chat_template.jinja"}, name);
}

bool is_opaque_vocabulary(std::string const& name) {
  return any_glob_matches({"*.model", "*.spm", "*.tiktoken", "tekken.json"}, file_name_of(name));
}

void add_steps(setting_list& steps, value const& step, std::string const& key) {
  for (auto const& [name, content] : step.members()) add_steps(steps, content, formatted("{}.{}", key, name));
  for (std::size_t i = 0; i < step.items().size(); ++i) add_steps(steps, step.items()[i], formatted("{}.{}", key, i));
  if (step.if_object() == nullptr && step.if_array() == nullptr) steps.stated[key] = {key, step};
}

void add_fast_tokenizer(tokenizer_content& found, value const& content) {
  found.merges = vector_from<value>(content["model"]["merges"].items(), [](value const& merge) {
    return merge.if_text() != nullptr ? merge.text() : join(merge.texts(), " ");
  });
  for (char const* key : {"normalizer", "pre_tokenizer", "post_processor", "decoder"})
    add_steps(found.steps, content[key], key);
}

void add_merges_file(tokenizer_content& found, std::string const& text) {
  for (std::string const& line : split(replace_all(text, "\r\n", "\n"), '\n')) {
    if (!line.empty() && !line.starts_with("#version")) found.merges.emplace_back(line);
  }
}

void add_options(tokenizer_content& found, value const& content) {
  object options;
  for (auto const& [key, item] : content.members()) {
    value const& plain = key.ends_with("_token") && item.if_object() != nullptr ? item["content"] : item;
    if (plain.if_object() == nullptr && plain.if_array() == nullptr && key != "chat_template") options.add(key, plain);
  }
  found.options.add(options);
  if (std::string const& name = content["tokenizer_class"].text(); !name.empty())
    found.takes_steps_from_file = name == "TokenizersBackend" || name == "PreTrainedTokenizerFast";
  if (value const& one = content["chat_template"]; one.if_text() != nullptr) found.templates.set("default", one);
  for (value const& named : content["chat_template"].items())
    found.templates.set(named["name"].text(), named["template"]);
}

tokenizer_content read_tokenizer(file_list files) {
  tokenizer_content found{read_tokens(files), name_of_vocabulary(files)};
  auto const with_text_of = [&](char const* name, auto const& use) {
    auto const file = std::ranges::find(files, name, [](side_file const& one) { return file_name_of(one.name); });
    if (file != files.end()) with_context(file->where.data->origin(), [&] { use(file->text()); });
  };
  with_text_of("tokenizer.json", [&](std::string const& text) { add_fast_tokenizer(found, parse_python_json(text)); });
  if (found.merges.empty()) with_text_of("merges.txt", [&](std::string const& text) { add_merges_file(found, text); });
  for (char const* name : {"special_tokens_map.json", "tokenizer_config.json", "chat_template.json"})
    with_text_of(name, [&](std::string const& text) { add_options(found, parse_python_json(text)); });
  for (side_file const& file : files) {
    std::string const stem = replace_all(file_name_of(file.name), ".jinja", "");
    if (is_template_file(file.name)) found.templates.set(stem == "chat_template" ? "default" : stem, file.text());
  }
  return found;
}

/// Gives the first few ids whose tokens differ, since one shift moves them all.
void compare_tokens(row_names const& a, row_names const& b, bool shared_ids_only, std::string const& prefix,
                    settings_comparison& result) {
  constexpr std::size_t most_listed = 10;
  std::map<std::uint64_t, std::array<value, 2>> unequal;
  for (bool const is_a : {true, false}) {
    row_names const& other = is_a ? b : a;
    std::size_t listed = 0;
    for (auto const& [id, token] : is_a ? a : b) {
      auto const twin = other.find(id);
      if (twin == other.end() ? shared_ids_only : twin->second == token) continue;
      unequal[id][is_a ? 0 : 1] = token;
      if (twin != other.end()) unequal[id][is_a ? 1 : 0] = twin->second;
      if (++listed == most_listed) break;
    }
  }
  for (auto const& [id, tokens] : unequal)
    result.compare_one(formatted("{}tokens.{}", prefix, id), tokens[0], tokens[1]);
}

void compare_contents(tokenizer_content const& a, tokenizer_content const& b, std::string const& prefix,
                      settings_comparison& result) {
  // A loader adds tokens to a SentencePiece model's or a plain vocabulary's, and saves them all.
  compare_tokens(a.tokens, b.tokens, a.vocabulary_file != b.vocabulary_file, prefix, result);
  if (a.vocabulary_file == b.vocabulary_file || (!a.merges.empty() && !b.merges.empty()))
    result.compare_one(prefix + "merges", a.merges, b.merges);
  result.compare_shared(a.options, b.options, prefix);
}

bool has_twin(side_file const& file, file_list others) {
  side_file const* const twin = find_side_file(others, file.name);
  return twin != nullptr && twin->bytes == file.bytes && twin->digest() == file.digest();
}

void compare_steps(tokenizer_content const& a, tokenizer_content const& b, std::string const& prefix,
                   settings_comparison& result) {
  if (a.steps.stated.empty() || b.steps.stated.empty()) return;
  if (a.takes_steps_from_file || b.takes_steps_from_file) {
    result.compare_shared(a.steps, b.steps, prefix);
    for (char const* step : {"normalizer", "pre_tokenizer", "post_processor", "decoder"}) {
      value const ours = a.steps.in_effect(formatted("{}.type", step)).value_or(value{});
      value const theirs = b.steps.in_effect(formatted("{}.type", step)).value_or(value{});
      if (ours.is_null() != theirs.is_null()) result.compare_one(prefix + step, ours, theirs);
    }
  }
}

}  // namespace

bool belongs_to_tokenizer(std::string const& name) {
  return holds_vocabulary(name) || is_template_file(name) || is_opaque_vocabulary(name) ||
         contains(std::array{"merges.txt", "special_tokens_map.json", "chat_template.json"}, file_name_of(name));
}

void replace_tokenizer(std::vector<side_file>& files, file_list tokenizer) {
  if (tokenizer.empty()) return;
  std::erase_if(files, [](side_file const& file) { return belongs_to_tokenizer(file.name); });
  append(files, tokenizer);
}

void compare_tokenizers(file_list a, file_list b, std::string const& prefix, settings_comparison& result) {
  // Equal files need no parsing.
  if (a.size() == b.size() && std::ranges::all_of(a, [&](side_file const& file) { return has_twin(file, b); })) return;
  tokenizer_content const ours = read_tokenizer(a);
  tokenizer_content const theirs = read_tokenizer(b);
  compare_contents(ours, theirs, prefix, result);
  compare_steps(ours, theirs, prefix, result);
  setting_list templates_of_a;
  setting_list templates_of_b;
  for (auto const& [name, text] : ours.templates) templates_of_a.stated[name] = {name, text};
  for (auto const& [name, text] : theirs.templates) templates_of_b.stated[name] = {name, text};
  result.compare(templates_of_a, templates_of_b, prefix + "chat_template.");
  if (ours.vocabulary_file == "tokenizer.json" || theirs.vocabulary_file == "tokenizer.json") return;
  for (side_file const& file : a) {
    if (side_file const* const twin = find_side_file(b, file.name); twin != nullptr && is_opaque_vocabulary(file.name))
      result.compare_one(prefix + file_name_of(file.name), file.digest(), twin->digest());
  }
}

void compare_tokenizer_with_gguf(file_list files, object const& metadata, bool gguf_is_a, settings_comparison& result) {
  // For the other kinds the converter spells the tokens anew.
  if (!contains(std::array{"gpt2", "llama"}, metadata["tokenizer.ggml.model"].text())) return;
  tokenizer_content original = read_tokenizer(files);
  original.tokens = without_reserved(std::move(original.tokens));
  tokenizer_content converted{without_reserved(tokens_of_gguf(metadata)), "GGUF"};
  lazy_array const* const merges = metadata["tokenizer.ggml.merges"].if_lazy();
  for (std::size_t i = 0; merges != nullptr && i < merges->size; ++i) converted.merges.push_back(merges->item(i));
  std::string const key = "chat_template.default";
  converted.options.stated[key] = {key, metadata["tokenizer.chat_template"]};
  original.options.stated[key] = {key, original.templates["default"]};
  compare_contents(gguf_is_a ? converted : original, gguf_is_a ? original : converted, "tokenizer.", result);
}

}  // namespace gpudiff
