#include "formats/checkpoint_files.hpp"

#include "core/ranges.hpp"
#include "core/text.hpp"
#include "formats/containers.hpp"
#include "formats/folders/folder.hpp"
#include "formats/identify.hpp"
#include "io/paths.hpp"

namespace gpudiff {
namespace {

bool starts_like_tensors(store const& files, std::string const& path) {
  try {
    static_assert(store::start_bytes == identifying_bytes);
    std::string const start = files.start_of(path);
    file_kind const kind = identify(start);
    if (kind == file_kind::torch_zip) return contains(start, "/data.pkl");
    if (kind == file_kind::safetensors) return start.size() > 9 && start[8] == '{';
    return kind == file_kind::gguf || kind == file_kind::torch_legacy;
  } catch (error const&) {
    return false;
  }
}

void add_files(store const& files, std::string const& path, int depth, std::vector<std::string>& out) {
  if (!files.is_folder(path)) return out.push_back(path);
  if (depth == 0) return;
  try {
    for (std::string const& name : files.list(path)) add_files(files, join_path(path, name), depth - 1, out);
  } catch (error const&) {
    if (files.status(path)) throw;
  }
}

}  // namespace

file_content content_of(store const& files, std::string const& path) {
  std::string const name = file_name_of(path);
  if (is_index_name(name)) return file_content::tensors;
  // Not worth opening: a run may have thousands of samples.
  if (contains(std::array{".json", ".jsonl", ".txt", ".md", ".yaml", ".yml", ".log", ".csv", ".py", ".png", ".jpg",
                          ".wav", ".mp4", ".html"},
               extension_of(name)))
    return file_content::other;
  container const* const named = container_named(name);
  bool const is_named_so = named != nullptr && named->is_ambiguous
                               ? any_glob_matches({"*pytorch_*", "adapter_model*"}, name) || is_optimizer_file(name)
                               : format_named(name) || name.ends_with(".pth.tar");
  if (is_named_so || starts_like_tensors(files, path)) return file_content::tensors;
  return named != nullptr ? file_content::foreign : file_content::other;
}

bool is_optimizer_file(std::string const& name) {
  return any_glob_matches({"*optimizer*", "optim[._0-9-]*", "opt[._0-9]*", "*_optim.*", "*_opt.*", "*_optim_states.pt"},
                          name);
}

std::vector<std::string> files_under(store const& files, std::string const& path) {
  constexpr int deepest = 5;
  std::vector<std::string> found;
  add_files(files, path, deepest, found);
  return found;
}

std::vector<std::string> checkpoint_files_under(store const& files, std::string const& path) {
  if (!files.is_folder(path)) return {path};
  std::vector<std::string> found;
  try {
    found = files_under(files, path);
  } catch (error const&) {
    return {};
  }
  std::erase_if(found, [&](std::string const& file) {
    return !format_named(file) && !any_glob_matches({"*.distcp", "*.metadata"}, file) &&
           content_of(files, file) != file_content::tensors;
  });
  return found;
}

}  // namespace gpudiff
