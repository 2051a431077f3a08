#include "formats/folders/side_files.hpp"

#include <algorithm>
#include <set>

#include "core/error.hpp"
#include "core/text.hpp"
#include "formats/checkpoint_files.hpp"
#include "formats/folders/folder.hpp"
#include "formats/folders/pipeline.hpp"
#include "formats/folders/settings.hpp"
#include "formats/training_state.hpp"
#include "io/paths.hpp"

namespace gpudiff {
namespace {

bool has_config(store const& files, std::string const& folder) {
  return files.status(join_path(folder, "config.json")) || files.status(join_path(folder, "adapter_config.json"));
}

bool belongs_to_old_weights(store const& files, std::string const& path) {
  std::string const name = file_name_of(path);
  // A diffusers scheduler's config is no training state.
  if (is_training_state_file(name) && !name.ends_with("_config.json")) return true;
  return any_glob_matches({"trainer_state.json", "latest", "latest_checkpointed_iteration.txt", "zero_to_fp32.py",
                           "events.out.tfevents.*", "*.distcp", "*.ot", "*.tflite", "*.onnx_data", "*.sha256"},
                          name) ||
         content_of(files, path) != file_content::other;
}

/// The folders of a sentence-transformers model's further modules.
std::set<std::string> module_folders(store const& files, std::string const& folder) {
  std::set<std::string> names;
  std::string const path = join_path(folder, "modules.json");
  if (!files.status(path)) return names;
  try {
    value const modules = read_python_json(*files.open(path));
    for (value const& entry : modules.items()) names.insert(entry["path"].text());
  } catch (error const&) {
    return {};  // They are then listed as not copied.
  }
  return names;
}

class side_survey {
 public:
  explicit side_survey(store const& files) : files_{files} {}

  /// Of its own folders, goes into those that a loader would. With `keeps_weights`, it is no part of what was read.
  void add_folder(std::string const& folder, std::string const& prefix, std::set<std::string> parts,
                  bool keeps_weights) {
    std::set<std::string> const modules = prefix.empty() ? module_folders(files_, folder) : std::set<std::string>{};
    if (std::ranges::count(prefix, '/') < 2) parts.insert("additional_chat_templates");
    for (std::string const& name : files_.list(folder)) {
      if (name.starts_with('.')) continue;
      folder_entry entry{prefix + name, join_path(folder, name)};
      file_status const status = files_.status(entry.path).value_or(file_status{});
      if (status.is_folder && (parts.contains(name) || modules.contains(name))) {
        add_folder(entry.path, entry.name + "/", {}, modules.contains(name));
      } else {
        bool const is_wanted = status.is_regular && status.size <= largest_side_file &&
                               (keeps_weights || !belongs_to_old_weights(files_, entry.path));
        (is_wanted ? found.wanted : found.others).push_back(std::move(entry));
      }
    }
  }

  side_listing found;

 private:
  store const& files_;
};

std::set<std::string> parts_of_pipeline(store const& files, std::string const& path, checkpoint_plan const& plan) {
  std::set<std::string> names;
  for (checkpoint_part const& part : plan.parts) names.insert(file_name_of(part.folder));
  for (pipeline_part const& part : read_pipeline_index(files, join_path(path, pipeline_index_in(files.list(path)))))
    names.insert(part.name);
  return names;
}

}  // namespace

side_file side_file_of(std::string name, std::string content) {
  std::uint64_t const bytes = content.size();
  return {std::move(name), in_memory(std::move(content)), bytes};
}

side_file const* find_side_file(std::span<side_file const> files, std::string_view name) {
  auto const found = std::find_if(files.begin(), files.end(), [&](side_file const& file) { return file.name == name; });
  return found != files.end() ? &*found : nullptr;
}

side_listing list_side_files(store const& files, std::string const& path) {
  checkpoint_plan const plan = plan_checkpoint(files, path);
  checkpoint_part const& first = plan.parts[0];
  side_survey survey{files};
  if (!first.prefix.empty()) {
    survey.add_folder(path, "", parts_of_pipeline(files, path, plan), false);
    return std::move(survey.found);
  }
  std::optional<std::string> folder = first.settings_folder();
  if (!folder) return {};
  // A Trainer keeps DeepSpeed's and FSDP's saves in a folder beside the config.
  bool const is_inner =
      any_glob_matches({"global_step*", "pytorch_model_fsdp_*"}, file_name_of(canonical_path(*folder)));
  if (std::string const above = join_path(*folder, "..");
      is_inner && !has_config(files, *folder) && has_config(files, above))
    folder = above;
  if (!first.folder.empty() || has_config(files, *folder)) survey.add_folder(*folder, "", {}, false);
  return std::move(survey.found);
}

}  // namespace gpudiff
