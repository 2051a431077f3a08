#include "formats/folders/folder.hpp"

#include <algorithm>
#include <set>

#include "core/text.hpp"
#include "formats/containers.hpp"
#include "formats/folders/settings.hpp"
#include "formats/training_state.hpp"
#include "io/paths.hpp"

namespace gpudiff {
namespace {

/// MLX writes an index even for a single file.
bool names_only_these(store const& files, std::string const& index_path, std::set<std::string> const& read) {
  try {
    value const index = read_python_json(*files.open(index_path));
    object const& shards = index["weight_map"].members();
    return !shards.empty() &&
           std::ranges::all_of(shards, [&](member const& entry) { return read.contains(entry.content.text()); });
  } catch (error const&) {
    return false;
  }
}

bool is_variant(std::string const& name) {
  return any_glob_matches({"*.fp16[.-]*", "*.bf16[.-]*", "*.non_ema[.-]*"}, name);
}

/// The same model for another framework or runtime.
bool is_export(std::string const& name) {
  return is_export_name(name) || any_glob_matches({"onnx", "openvino", "coreml", "*.ot", "*.tflite"}, name);
}

}  // namespace

void note_other_files(store const& files, std::string const& folder, checkpoint& index) {
  std::set<std::string> read;
  std::string const own = parent_of(join_path(folder, "file"));
  for (auto const& file : index.files) {
    if (parent_of(file->path()) == own) read.insert(file_name_of(file->path()));
  }
  std::vector<unread_part> others;
  std::vector<std::string> rivals;
  for (std::string const& name : files.list(folder)) {
    if (name.starts_with('.') || read.contains(name) || name == "training_args.bin") continue;
    std::string const path = join_path(folder, name);
    bool const is_index = is_index_name(name);
    if (files.is_folder(path)) {
      // A Trainer keeps DeepSpeed's or FSDP's state in a folder beside the weights.
      if (is_training_state_file(name) || (!read.empty() && name.starts_with("global_step")) || is_export(name))
        others.push_back({name, false});
      continue;
    }
    if (is_export(name)) others.push_back({name, false});
    if (is_index ? names_only_these(files, path, read) : !format_named(name)) continue;
    others.push_back({name, false});
    // An index goes first, since it stands for its shards.
    if (!is_training_state_file(name) && !is_variant(name))
      rivals.insert(is_index ? rivals.begin() : rivals.end(), name);
  }
  list_unread(index, others);
  if (rivals.empty()) return;
  index.notices.push_back(
      {folder,
       formatted("the folder also holds {}, which gpudiff did not read; name a file to read it instead",
                 join_some(rivals, 4)),
       notice_kind::other_weights});
}

}  // namespace gpudiff
