#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/checkpoint.hpp"

namespace gpudiff {

enum class part_layout { file, dcp, dcp_hugging_face, deepspeed, per_rank, megatron, meta };

/// A model in one file or several, and what to put before its tensors' names.
struct checkpoint_part {
  std::string prefix;
  /// The file or index, or the first of the ranks' files.
  std::string path;
  part_layout layout = part_layout::file;
  /// The folder that stands for it, which may lie above `path`. Empty if a file was named.
  std::string folder{};

  /// Where the config.json that describes it would be. A file of any name may lie beside another model's.
  [[nodiscard]] std::optional<std::string> settings_folder() const;
};

struct checkpoint_plan {
  std::vector<checkpoint_part> parts;
  /// The notices and unread parts that came of choosing them.
  checkpoint notes{};
};

/// What stands for the checkpoint at `path`: the file itself, a folder's weights, or those of each part of a diffusers
/// pipeline or a sentence-transformers model. Throws for a folder without weights, and lists the candidates for one
/// with several.
checkpoint_plan plan_checkpoint(store const& files, std::string const& path, part_choice parts);

/// The weights that a loader would take from a folder itself, if it has any. Throws as `plan_checkpoint` does.
std::optional<checkpoint_part> own_weights_of(store const& files, std::string const& folder);

/// The names of the checkpoints in a folder that is none itself. Empty for anything else.
std::vector<std::string> unrelated_models_in(store const& files, std::string const& folder);

bool is_index_name(std::string const& name);
/// An index, a whole file, or the first part of a split GGUF model.
bool could_be_weights(std::string const& name);
/// The one of these names that a loader would take first, or empty.
std::string conventional_name_among(std::vector<std::string> const& all);
/// Whether a folder with these names is a checkpoint by convention.
bool has_conventional_weights(std::vector<std::string> const& all);
/// Whether a folder with these names is one save from several ranks, whose numbers are no steps.
bool is_save_of_ranks(std::vector<std::string> const& all);

/// The last part of `path`, less a checkpoint's extension. Other dots stay, as in "Qwen2.5-7B".
std::string checkpoint_stem(std::string_view path);

/// Lists what lies in `folder` beside the files that `index` was read from: training state and variants such as
/// model.fp16.safetensors, and with a warning, other weights. No loader would take them, so no verdict depends on them.
void note_other_files(store const& files, std::string const& folder, checkpoint& index);

}  // namespace gpudiff
