#include "models/parts.hpp"

#include <algorithm>

#include "core/ranges.hpp"
#include "core/text.hpp"
#include "models/names.hpp"

namespace gpudiff {
namespace {

array const& part_list(std::string_view list) { return names_table()["parts"][list].items(); }

bool is_module_among(std::string_view list, std::string const& name) {
  std::string const module =
      name.ends_with(".weight") || name.ends_with(".bias") ? name.substr(0, name.rfind('.')) : name;
  return std::ranges::any_of(part_list(list),
                             [&](value const& pattern) { return glob_matches(pattern.text(), module); });
}

/// A layer has a number in its name, and is none. That spares a mixture's many tensors the patterns.
bool has_row_for_each_token(tensor_header const& entry) {
  if (entry.dims.size() > 2 || contains(entry.name, "layers.") || contains(entry.name, "expert")) return false;
  if (entry.dims.size() == 1 && !entry.name.ends_with(".bias")) return false;
  return is_module_among("tokens", entry.name) && !is_module_among("no_tokens", entry.name);
}

/// That of the tower that a name belongs to, such as `vision_config` for `model.vision_tower`.
typed_config config_of_tower(typed_config const& whole, std::string const& name) {
  for (auto const& [key, content] : whole.stated.members()) {
    bool const is_part =
        content.if_object() != nullptr && (key.ends_with("_config") || !content["model_type"].is_null());
    std::string const word = key.substr(0, key.find('_'));
    if (is_part && (contains(name, word) || (word == "vision" && contains(name, "visual")))) return whole.part(key);
  }
  return whole.stated["text_config"].is_null() ? whole : whole.part("text_config");
}

}  // namespace

std::uint64_t count_in(typed_config const& config, std::string_view list) {
  for (value const& key : part_list(list)) {
    if (auto const count = config.stated[key.text()].if_count()) return *count;
  }
  for (value const& key : part_list(list)) {
    if (auto const count = config.sure_count(key.text())) return *count;
  }
  return 0;
}

bool is_of_experts(std::string const& name) {
  return std::ranges::any_of(part_list("experts"), [&](value const& word) { return contains(name, word.text()); });
}

tensor_parts parts_by_name(tensor_header const& entry) {
  // No bias or norm is this long: it is a flattened group of weights.
  constexpr std::uint64_t longest_vector = 1 << 20;
  std::uint64_t const count = entry.count();
  if (entry.dims.empty() || count == 0 || (entry.dims.size() == 1 && count > longest_vector))
    return {part_kind::row, 1, std::max<std::uint64_t>(count, 1)};
  bool const is_stack = entry.dims.size() == 3 || (entry.dims.size() == 2 && entry.name.ends_with("bias"));
  part_kind kind = part_kind::row;
  if (is_stack && is_of_experts(entry.name)) {
    kind = part_kind::expert;
  } else if (has_row_for_each_token(entry)) {
    kind = part_kind::token;
  }
  return {kind, entry.dims[0], count / entry.dims[0]};
}

part_finder::attention part_finder::attention_of(std::string const& name) {
  if (index_.format == file_format::gguf) {
    std::string const start = index_.metadata["general.architecture"].text() + ".attention.head_count";
    return {index_.metadata[start].if_count().value_or(0), index_.metadata[start + "_kv"].if_count().value_or(0)};
  }
  auto const [known, is_new] = known_.try_emplace(replace_numbers(name, "#"));
  if (!is_new) return known->second;
  settings_file const* nearest = nullptr;
  for (settings_file const& file : index_.settings) {
    bool const holds = file.name == "config.json" && name.starts_with(file.prefix);
    if (holds && (nearest == nullptr || file.prefix.size() > nearest->prefix.size())) nearest = &file;
  }
  if (nearest == nullptr) return {};
  typed_config const config = config_of_tower(typed_config{nearest->content}, name);
  std::uint64_t const of_decoder =
      contains(name, "decoder.") ? config.stated["decoder_attention_heads"].if_count().value_or(0) : 0;
  bool const shares_one =
      config.stated["multi_query"].is_true() && !config.stated["new_decoder_architecture"].is_true();
  return known->second = {of_decoder != 0 ? of_decoder : count_in(config, "head_counts"),
                          shares_one ? 1 : count_in(config, "shared_head_counts")};
}

tensor_parts part_finder::parts_of(tensor_header const& entry) {
  tensor_parts const plain = parts_by_name(entry);
  bool const may_be_attention = plain.kind == part_kind::row && plain.count > 1 && entry.dims.size() <= 2;
  if (!may_be_attention || contains(entry.name, "expert")) return plain;
  bool const is_fused = is_module_among("into_fused_heads", entry.name);
  bool const is_output = entry.dims.size() == 2 && is_module_among("out_of_heads", entry.name);
  if (!is_fused && !is_output && !is_module_among("into_heads", entry.name)) return plain;
  auto const [heads, stated_shared] = attention_of(entry.name);
  std::uint64_t const shared = stated_shared != 0 ? stated_shared : heads;
  bool const is_key_or_value = any_glob_matches({"*[._w][kv][._]*", "*.key.*", "*.value.*"}, entry.name);
  std::uint64_t count = is_key_or_value ? shared : heads;
  if (is_fused) count = heads + 2 * shared;
  // GPT-2's layers store inputs by outputs. GPTBigCode has their names, and plain layers.
  tensor const* const fused =
      entry.name.ends_with(".c_proj.weight") ? index_.find(replace_all(entry.name, ".c_proj.", ".c_attn.")) : nullptr;
  shape const& fused_dims = fused != nullptr ? fused->dims : entry.dims;
  bool const is_transposed = contains(entry.name, ".c_") && fused_dims.size() == 2 && fused_dims[0] < fused_dims[1];
  bool const is_by_column = entry.dims.size() == 2 && is_output != is_transposed;
  std::uint64_t const side = entry.dims[is_by_column ? 1 : 0];
  if (heads == 0 || count == 0 || side % count != 0) return plain;
  return {part_kind::head, count, (is_by_column ? side : entry.count()) / count};
}

}  // namespace gpudiff
