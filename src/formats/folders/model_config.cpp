#include "formats/folders/model_config.hpp"

#include <algorithm>
#include <map>

#include "core/decode_text.hpp"
#include "core/json.hpp"
#include "core/ranges.hpp"
#include "formats/folders/settings.hpp"
#include "formats/torch/dtypes.hpp"

namespace gpudiff {
namespace {

constexpr std::array quantization_keys{"quantization_config", "compression_config", "quantization"};

struct config_editor {
  std::string& text;
  std::span<tensor_header const* const> tensors;
  bool are_decoded;
  /// None where the dtype of a quantized model's scales would mislead.
  std::optional<dtype> type;

  void edit(object const& config, std::vector<std::string> path) {
    path.emplace_back();
    for (auto const& [key, content] : config) {
      path.back() = key;
      if (contains(quantization_keys, key)) {
        if (are_decoded) remove_member(text, path);
      } else if (key == "transformers_weights") {
        remove_member(text, path);
      } else if (key == "torch_dtype" || key == "dtype") {
        edit_dtype(content, path);
      } else if (key.ends_with("_config") || key == "encoder" || key == "decoder") {
        edit(content.members(), path);
      }
    }
  }

  /// A part of the model may have a dtype of its own.
  void edit_dtype(value const& content, std::vector<std::string> const& path) {
    std::optional<dtype> const stated = parse_float_dtype(content.text());
    if (!type || !stated || stated == type) return;
    auto const has_it = [&](tensor_header const* entry) { return entry->type == stated && entry->dims.size() > 1; };
    if (path.size() == 1 || std::ranges::none_of(tensors, has_it))
      replace_member(text, path, torch::names_of(*type)->dtype_name);
  }
};

}  // namespace

std::optional<dtype> commonest_float(std::span<tensor_header const* const> tensors) {
  std::map<dtype, std::uint64_t> counts;
  for (tensor_header const* entry : tensors) {
    if (contains(std::array{dtype::f16, dtype::bf16, dtype::f32, dtype::f64}, entry->type) && !entry->packed_as)
      counts[entry->type] += entry->count();
  }
  auto const most = std::ranges::max_element(counts, [](auto const& a, auto const& b) { return a.second < b.second; });
  return most != counts.end() ? std::optional{most->first} : std::nullopt;
}

void correct_config(std::vector<side_file>& files, std::string const& folder,
                    std::span<tensor_header const* const> tensors, bool are_decoded) {
  auto const is_config = [&](side_file const& file) { return file.name == folder + "config.json"; };
  std::erase_if(files, [&](side_file const& file) {
    return are_decoded && !is_config(file) && file.name.starts_with(folder) &&
           contains(settings_names, file.name.substr(folder.size())) && contains(file.name, "quant");
  });
  for (char const* name : {"config.json", "params.json"}) {
    edit_config(files, folder + name, [&](value const& config, std::string& text) {
      bool const stays_quantized = !are_decoded && std::ranges::any_of(quantization_keys, [&](char const* key) {
        return !config[key].is_null();
      });
      config_editor{text, tensors, are_decoded, stays_quantized ? std::nullopt : commonest_float(tensors)}.edit(
          config.members(), {});
    });
  }
}

void edit_config(std::vector<side_file>& files, std::string const& name,
                 std::function<void(value const& config, std::string& text)> const& edit) {
  auto const file = std::ranges::find(files, name, &side_file::name);
  if (file == files.end()) return;
  std::string const bytes = file->content();
  std::string original;
  value config;
  try {
    config = parse_python_json(original = decode_text_file(bytes));
  } catch (error const&) {
    return;  // Opening the model has warned of it.
  }
  std::string text = original;
  edit(config, text);
  if (text != original) *file = side_file_of(file->name, std::move(text), file->readers);
}

}  // namespace gpudiff
