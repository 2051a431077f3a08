#include "formats/folders/settings.hpp"

#include <algorithm>

#include "core/decode_text.hpp"
#include "core/json.hpp"
#include "core/text.hpp"
#include "formats/limits.hpp"
#include "io/paths.hpp"

namespace gpudiff {
namespace {

void read_content(store const& files, std::string const& path, file_status const& status, settings_file& into) {
  try {
    if (!status.is_regular) fail(errc::corrupt_file, "{}: it is not a file", path);
    into.file = with_context(path, [&] { return files.open(path); });
    value content = read_python_json(*into.file);
    if (content.if_object() == nullptr) fail(errc::corrupt_file, "{}: it is not a JSON object", path);
    into.content = std::move(content);
  } catch (error const& cause) {
    if (cause.code() == errc::interrupted) throw;
    into.problem.emplace(cause.code() == errc::io ? errc::io : errc::corrupt_file, cause.what());
  }
}

}  // namespace

value read_python_json(input_file const& file) {
  return with_context(file.path(), [&] {
    if (file.size() > limits::header_bytes)
      fail(errc::unsupported, "it is past the limit of {}", human_bytes(limits::header_bytes));
    std::string bytes(file.size(), '\0');
    file.read(0, writable_bytes_in(bytes));
    return parse_python_json(decode_text_file(bytes));
  });
}

void read_settings(store const& files, std::string const& folder, std::string const& prefix, checkpoint& index) {
  bool const is_adapter = is_saved_as_adapter(index);
  for (std::string const name : settings_names) {
    std::string const path = join_path(folder, name);
    settings_file found{prefix, name, {}, nullptr};
    if (std::optional<file_status> const status = files.status(path)) {
      read_content(files, path, *status, found);
    } else if (std::optional<std::string> const obstacle = files.obstacle(path)) {
      found.problem.emplace(is_remote(path) ? errc::io : errc::corrupt_file, formatted("{}: {}", path, *obstacle));
      found.is_expected = !is_remote(path) || name == (is_adapter ? "adapter_config.json" : "config.json");
    } else {
      continue;
    }
    if (found.problem && found.is_expected) {
      index.notices.push_back({{}, formatted("{}; its settings were not read", found.problem->what())});
      list_unread(index, {{name, false}});
    }
    index.settings.push_back(std::move(found));
  }
}

void require_readable_settings(checkpoint const& index) {
  for (settings_file const& file : index.settings) {
    if (file.problem && file.is_expected) throw error{*file.problem};
  }
}

bool is_mlx_adapter_name(std::string const& name) {
  return any_glob_matches({"adapters.safetensors", "[0-9]*_adapters.safetensors"}, name);
}

bool is_saved_as_adapter(checkpoint const& index) {
  return is_saved_by_peft(index) || std::ranges::any_of(index.files, [](auto const& file) {
           return is_mlx_adapter_name(file_name_of(file->path()));
         });
}

bool is_saved_by_peft(checkpoint const& index) {
  return std::ranges::any_of(index.files,
                             [](auto const& file) { return file_name_of(file->path()).starts_with("adapter_model"); });
}

bool is_saved_for_loader(checkpoint const& index) {
  return index.format != file_format::memory && index.metadata["format"].text() != "mlx" &&
         std::ranges::any_of(index.files, [](auto const& file) {
           return any_glob_matches({"model*.safetensors", "pytorch_model*.bin", "diffusion_pytorch_model*"},
                                   file_name_of(file->path()));
         });
}

}  // namespace gpudiff
