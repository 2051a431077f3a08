#include "formats/folder.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include "core/contains.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "formats/dcp/read.hpp"
#include "io/paths.hpp"

namespace gpudiff {
namespace {

using name_list = std::vector<std::string>;

constexpr std::string_view index_suffix = ".index.json";

/// In order of preference. An index wins over the file of its name.
constexpr std::array conventional_names{"model.safetensors",         "diffusion_pytorch_model.safetensors",
                                        "pytorch_model.bin",         "diffusion_pytorch_model.bin",
                                        "adapter_model.safetensors", "adapter_model.bin"};

bool is_numbered_part(std::string const& name) { return glob_matches("*-[0-9][0-9][0-9][0-9][0-9]-of-[0-9]*", name); }

/// Drops the torch copy of weights that are also there as safetensors.
void drop_torch_copies(name_list& candidates) {
  name_list const all = candidates;
  std::erase_if(candidates, [&](std::string const& name) {
    std::string twin = replace_all(name, ".bin", ".safetensors");
    if (twin.starts_with("pytorch_model")) twin = twin.substr(std::string_view{"pytorch_"}.size());
    return twin != name && contains(all, twin);
  });
}

std::optional<std::string> find_weights(store const& files, std::string const& folder) {
  name_list const all = files.list(folder);
  for (std::string const name : conventional_names) {
    if (contains(all, name + std::string{index_suffix})) return join_path(folder, name + std::string{index_suffix});
    if (contains(all, name)) return join_path(folder, name);
  }
  if (name_list const metadata = dcp::metadata_files(all); !metadata.empty()) return join_path(folder, metadata[0]);
  if (std::any_of(all.begin(), all.end(), [](std::string const& name) { return name.ends_with(".distcp"); })) {
    fail(errc::corrupt_file,
         "{}: this distributed checkpoint is incomplete: its .metadata, which is written last, is missing", folder);
  }
  // A Trainer that saves with FSDP puts the weights in a folder of their own.
  if (contains(all, "pytorch_model_fsdp_0")) return find_weights(files, join_path(folder, "pytorch_model_fsdp_0"));
  name_list candidates;
  for (std::string const& name : all) {
    if (could_be_weights(name) && !files.is_folder(join_path(folder, name))) candidates.push_back(name);
  }
  drop_torch_copies(candidates);
  if (candidates.size() > 1) {
    fail(errc::usage, "{}: the folder holds several checkpoints; name one of {}", folder, join_some(candidates, 12));
  }
  if (!candidates.empty()) return join_path(folder, candidates[0]);
  if (auto const shard = std::find_if(all.begin(), all.end(), is_numbered_part); shard != all.end()) {
    fail(errc::corrupt_file, "{}: it holds the shard {}, but the index or the first part is missing", folder, *shard);
  }
  return std::nullopt;
}

}  // namespace

bool is_training_state(std::string const& name) {
  return any_glob_matches(
      {"optimizer*", "scheduler*", "scaler.pt", "rng_state*", "random_states*", "training_args.bin"}, name);
}

bool could_be_weights(std::string const& name) {
  if (name.starts_with('.') || is_training_state(name)) return false;
  if (glob_matches("*.index*.json", name)) return true;
  if (!is_numbered_part(name)) return has_checkpoint_extension(name);
  return extension_of(name) == ".gguf" && contains(name, "-00001-of-");
}

bool has_conventional_weights(name_list const& all) {
  return !dcp::metadata_files(all).empty() ||
         std::any_of(conventional_names.begin(), conventional_names.end(), [&](std::string const& name) {
           return contains(all, name) || contains(all, name + std::string{index_suffix});
         });
}

std::vector<checkpoint_part> parts_of_checkpoint(store const& files, std::string const& path) {
  if (!files.is_folder(path)) return {{"", path}};
  std::vector<checkpoint_part> parts;
  if (files.status(join_path(path, "model_index.json"))) {
    for (std::string const& name : files.list(path)) {
      std::string const folder = join_path(path, name);
      if (name.starts_with('.') || !files.is_folder(folder)) continue;
      if (auto const weights = find_weights(files, folder)) parts.push_back({name + ".", *weights});
    }
  } else if (auto const weights = find_weights(files, path)) {
    parts.push_back({"", *weights});
  }
  if (parts.empty()) {
    name_list const all = files.list(path);
    fail(errc::corrupt_file, "{}: no weight files in this folder; it holds {}", path,
         all.empty() ? "nothing" : join_some(all, 8));
  }
  return parts;
}

bool has_checkpoint_extension(std::string_view name) {
  constexpr std::array extensions{".safetensors", ".sft", ".st", ".ckpt", ".pt", ".pth", ".bin", ".gguf"};
  return contains(extensions, extension_of(name));
}

std::string checkpoint_stem(std::string_view path) {
  std::string name = file_name_of(path);
  if (name.ends_with(index_suffix)) name.resize(name.size() - index_suffix.size());
  if (has_checkpoint_extension(name)) name.resize(name.rfind('.'));
  return name;
}

}  // namespace gpudiff
