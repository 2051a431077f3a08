#include "formats/folders/folder.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include "core/error.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "formats/containers.hpp"
#include "formats/dcp/hugging_face.hpp"
#include "formats/dcp/read.hpp"
#include "formats/folders/modules.hpp"
#include "formats/folders/pipeline.hpp"
#include "formats/folders/settings.hpp"
#include "formats/folders/shard_index.hpp"
#include "formats/ranks/readers.hpp"
#include "formats/training_state.hpp"
#include "formats/unread.hpp"
#include "io/paths.hpp"

namespace gpudiff {
namespace {

using name_list = std::vector<std::string>;

constexpr std::string_view index_suffix = ".index.json";
/// A Trainer that saves with FSDP puts the weights in a folder of their own.
constexpr char const* fsdp_folder = "pytorch_model_fsdp_0";

/// In the loaders' order: transformers prefers a file to its index, and diffusers the index.
constexpr std::array conventional_names{"model.safetensors",
                                        "model.safetensors.index.json",
                                        "diffusion_pytorch_model.safetensors.index.json",
                                        "diffusion_pytorch_model.safetensors",
                                        "pytorch_model.bin",
                                        "pytorch_model.bin.index.json",
                                        "diffusion_pytorch_model.bin.index.json",
                                        "diffusion_pytorch_model.bin",
                                        "adapter_model.safetensors",
                                        "adapter_model.safetensors.index.json",
                                        "adapter_model.bin",
                                        "adapter_model.bin.index.json"};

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

/// The file that `transformers_weights` names, or empty. A config.json that is no JSON is reported when it is read.
std::string named_by_config(store const& files, std::string const& folder, name_list const& all) {
  if (!contains(all, "config.json")) return {};
  std::string const config = join_path(folder, "config.json");
  std::string name;
  try {
    name = read_python_json(*files.open(config))["transformers_weights"].text();
  } catch (error const&) {
    return {};
  }
  if (name.empty()) return {};
  with_context(config, [&] { require_inside_folder(name); });
  if (!files.status(join_path(folder, name)))
    fail(errc::corrupt_file, "{}: its transformers_weights names {}, which is missing", config, name);
  return name;
}

/// What a small text file says, or empty.
std::string word_in(store const& files, std::string const& path) {
  constexpr std::uint64_t longest = 4096;
  file_status const status = files.status(path).value_or(file_status{});
  if (!status.is_regular || status.size > longest) return {};
  return std::string{trimmed(with_context(path, [&] { return whole_file(files.open(path)).read(0, status.size); }))};
}

/// The sub-folder that a trainer has marked as its newest save, or empty.
std::string newest_save(store const& files, std::string const& folder, name_list const& all) {
  std::string marker = "latest";
  std::string name = word_in(files, join_path(folder, marker));
  if (name.empty()) {
    marker = "latest_checkpointed_iteration.txt";
    name = word_in(files, join_path(folder, marker));
    if (is_number(name)) name = formatted("iter_{:0>7}", name);
  }
  // Lightning's tag is always the same.
  if (std::string const fixed = join_path(folder, "checkpoint"); name.empty())
    return files.is_folder(fixed) && std::ranges::any_of(files.list(fixed), ranks::is_deepspeed_file) ? "checkpoint"
                                                                                                      : "";
  if (!contains(all, name) || !files.is_folder(join_path(folder, name)))
    fail(errc::corrupt_file, "{}: it names the folder '{}', which is missing", join_path(folder, marker), name);
  return name;
}

/// The first file of a save from several ranks, by the names that its framework gives.
std::optional<checkpoint_part> named_ranks(name_list const& all) {
  using layout_test = std::pair<part_layout, bool (*)(std::string const&)>;
  for (auto const& [layout, test] : {layout_test{part_layout::deepspeed, ranks::is_deepspeed_file},
                                     layout_test{part_layout::megatron, ranks::is_megatron_rank},
                                     layout_test{part_layout::meta, ranks::is_meta_rank},
                                     layout_test{part_layout::dcp_hugging_face, dcp::is_hugging_face_shard}}) {
    if (auto const first = std::ranges::find_if(all, test); first != all.end())
      return checkpoint_part{"", *first, layout};
  }
  return std::nullopt;
}

/// The weights that lie directly in a folder, with a path relative to it.
std::optional<checkpoint_part> weights_among(store const& files, std::string const& folder, name_list const& all) {
  if (std::string const name = named_by_config(files, folder, all); !name.empty()) return checkpoint_part{"", name};
  if (std::string const name = conventional_name_among(all); !name.empty()) return checkpoint_part{"", name};
  if (name_list const metadata = dcp::metadata_files(all); !metadata.empty())
    return checkpoint_part{"", metadata[0], part_layout::dcp};
  if (std::ranges::any_of(all, [](std::string const& name) { return name.ends_with(".distcp"); })) {
    fail(errc::corrupt_file,
         "{}: this distributed checkpoint is incomplete: its .metadata, which is written last, is missing", folder);
  }
  if (contains(all, fsdp_folder)) return std::nullopt;
  if (auto found = named_ranks(all)) return found;
  name_list candidates;
  for (std::string const& name : all) {
    if (could_be_weights(name) && !files.is_folder(join_path(folder, name))) candidates.push_back(name);
  }
  if (ranks::are_files_of_ranks(candidates)) return checkpoint_part{"", candidates[0], part_layout::per_rank};
  drop_torch_copies(candidates);
  if (contains(candidates, "adapters.safetensors") && std::ranges::all_of(candidates, is_mlx_adapter_name))
    return checkpoint_part{"", "adapters.safetensors"};
  if (candidates.size() > 1) {
    fail(errc::usage, "{}: the folder holds several checkpoints; name one of {}", folder, join_some(candidates, 12));
  }
  if (!candidates.empty()) return checkpoint_part{"", candidates[0]};
  if (auto const shard = std::ranges::find_if(all, is_numbered_part); shard != all.end()) {
    fail(errc::corrupt_file, "{}: it holds the shard {}, but the index or the first part is missing", folder, *shard);
  }
  return std::nullopt;
}

std::optional<checkpoint_part> find_weights(store const& files, std::string const& folder) {
  name_list const all = files.list(folder);
  std::string place = folder;
  std::optional<checkpoint_part> found = weights_among(files, place, all);
  if (!found) {
    std::string const inner = contains(all, fsdp_folder) ? fsdp_folder : newest_save(files, folder, all);
    if (inner.empty()) return std::nullopt;
    place = join_path(folder, inner);
    found = weights_among(files, place, files.list(place));
    if (!found) fail(errc::corrupt_file, "{}: no weight files in this folder", place);
  }
  found->path = join_path(place, found->path);
  found->folder = folder;
  return found;
}

/// For a folder that has no other weights. The hub keeps ONNX files in a folder of their own.
std::optional<checkpoint_part> find_export(store const& files, std::string const& folder) {
  name_list const all = files.list(folder);
  if (std::ranges::any_of(std::array{"_CHECKPOINT_METADATA", "_METADATA", "manifest.ocdbt"},
                          [&](char const* name) { return contains(all, name); })) {
    fail(errc::unsupported,
         "{}: this is an Orbax checkpoint, which gpudiff does not read; save its arrays with flax.serialization or as "
         "safetensors",
         folder);
  }
  bool const is_below =
      contains(all, "onnx") && std::ranges::none_of(all, is_export_name) && files.is_folder(join_path(folder, "onnx"));
  std::string const place = is_below ? join_path(folder, "onnx") : folder;
  name_list found = is_below ? files.list(place) : all;
  std::erase_if(found, [](std::string const& name) {
    return name.starts_with('.') || !is_export_name(name) || is_training_state_file(name);
  });
  if (contains(found, "model.onnx")) found = {"model.onnx"};
  if (found.size() > 1)
    fail(errc::usage, "{}: the folder holds several checkpoints; name one of {}", place, join_some(found, 12));
  return found.empty() ? std::nullopt
                       : std::optional{checkpoint_part{"", join_path(place, found[0]), part_layout::file, folder}};
}

void report_absent_part(store const& files, std::string const& path, std::string const& index_name,
                        pipeline_part const& part, checkpoint& notes) {
  std::string const folder = join_path(path, part.name);
  bool const exists = files.is_folder(folder);
  if (!exists && !part.repository.empty()) {
    return report_unread(notes, path, {{part.name, true}},
                         formatted("{} takes it from {}", index_name, part.repository));
  }
  fail(errc::corrupt_file, "{}: {} names the part '{}', but {}; copy or download it", path, index_name, part.name,
       exists ? "its folder has no weights" : "its folder is missing");
}

checkpoint_plan plan_pipeline(store const& files, std::string const& path, name_list const& all, part_choice parts) {
  std::string const index_name = pipeline_index_in(all);
  std::vector<pipeline_part> const named = read_pipeline_index(files, join_path(path, index_name));
  checkpoint_plan plan;
  name_list found;
  for (std::string const& name : all) {
    std::string const folder = join_path(path, name);
    if (name.starts_with('.') || !files.is_folder(folder)) continue;
    bool const is_named = named.empty() || std::ranges::find(named, name, &pipeline_part::name) != named.end();
    if (!is_named && parts == part_choice::loaded) {
      if (std::ranges::none_of(files.list(folder), could_be_weights)) continue;
      list_unread(plan.notes, {{name, false}});
      plan.notes.notices.push_back(
          {folder, formatted("{} does not name it, so it was not read", index_name), notice_kind::other_weights});
      plan.notes.differs_as_stored = true;
      continue;
    }
    std::optional<checkpoint_part> weights = find_weights(files, folder);
    if (!weights &&
        std::ranges::any_of(named, [&](pipeline_part const& part) { return part.name == name && part.has_weights; }))
      weights = find_export(files, folder);
    if (!weights) continue;
    weights->prefix = name + ".";
    plan.parts.push_back(std::move(*weights));
    found.push_back(name);
  }
  for (pipeline_part const& part : named) {
    if (part.has_weights && !contains(found, part.name)) report_absent_part(files, path, index_name, part, plan.notes);
  }
  return plan;
}

void add_modules(store const& files, std::string const& path, checkpoint_plan& plan) {
  plan.notes.has_modules = true;
  std::vector<module_folder> modules;
  try {
    modules = read_modules(files, path);
  } catch (error const& cause) {
    if (cause.code() == errc::interrupted) throw;
    report_unread(plan.notes, path, {{modules_index, true}}, cause.what());
  }
  for (module_folder const& one : modules) {
    std::string const folder = join_path(path, one.path);
    std::string const prefix = replace_all(one.path, "/", ".") + ".";
    if (one.path.empty() || std::ranges::count(plan.parts, prefix, &checkpoint_part::prefix) != 0) continue;
    if (auto weights = files.is_folder(folder) ? find_weights(files, folder) : std::nullopt) {
      weights->prefix = prefix;
      plan.parts.push_back(std::move(*weights));
      plan.notes.differs_as_stored = true;
    } else if (one.needs_weights) {
      report_unread(plan.notes, path, {{one.path, true}}, "modules.json names it, but its weights are missing");
    }
  }
}

}  // namespace

std::optional<std::string> checkpoint_part::settings_folder() const {
  if (!folder.empty()) return folder;
  std::string const name = file_name_of(path);
  bool const is_conventional = std::ranges::any_of(conventional_names, [&](std::string_view usual) {
    std::string const stem{usual.substr(0, usual.find('.'))};
    return name == usual || any_glob_matches({stem + "-[0-9]*-of-[0-9]*", stem + ".*" + extension_of(usual)}, name);
  });
  bool const is_index = layout == part_layout::dcp || extension_of(name) == ".json";
  return is_conventional || is_index || is_mlx_adapter_name(name) ? std::optional{parent_of(path)} : std::nullopt;
}

bool is_index_name(std::string const& name) { return glob_matches("*.index*.json", name); }

bool could_be_weights(std::string const& name) {
  if (name.starts_with('.') || is_training_state_file(name)) return false;
  if (is_index_name(name)) return true;
  if (!is_numbered_part(name)) return format_named(name).has_value();
  return format_named(name) == file_format::gguf && contains(name, "-00001-of-");
}

std::string conventional_name_among(name_list const& all) {
  auto const* const found =
      std::ranges::find_if(conventional_names, [&](char const* name) { return contains(all, name); });
  return found != conventional_names.end() ? *found : "";
}

bool has_conventional_weights(name_list const& all) {
  return !dcp::metadata_files(all).empty() || !conventional_name_among(all).empty();
}

bool is_save_of_ranks(name_list const& all) {
  name_list candidates = all;
  std::erase_if(candidates, [](std::string const& name) { return !could_be_weights(name); });
  return named_ranks(all) || ranks::are_files_of_ranks(candidates);
}

checkpoint_plan plan_checkpoint(store const& files, std::string const& path, part_choice parts) {
  if (!files.is_folder(path)) {
    // A DCP folder is known by the name of its metadata, which is a pickle like any other.
    bool const is_dcp = !dcp::metadata_files({file_name_of(path)}).empty();
    return {{{"", path, is_dcp ? part_layout::dcp : part_layout::file}}};
  }
  name_list const all = files.list(path);
  checkpoint_plan plan;
  if (!pipeline_index_in(all).empty()) {
    plan = plan_pipeline(files, path, all, parts);
  } else {
    std::optional<checkpoint_part> weights = find_weights(files, path);
    if (!weights && !contains(all, modules_index)) weights = find_export(files, path);
    if (weights) plan.parts.push_back(std::move(*weights));
    if (parts == part_choice::loaded && contains(all, modules_index)) add_modules(files, path, plan);
  }
  if (plan.parts.empty()) {
    fail(errc::corrupt_file, "{}: no weight files in this folder; it holds {}", path,
         all.empty() ? "nothing" : join_some(all, 8));
  }
  return plan;
}

std::optional<checkpoint_part> own_weights_of(store const& files, std::string const& folder) {
  std::optional<checkpoint_part> weights = find_weights(files, folder);
  return weights ? weights : find_export(files, folder);
}

std::vector<std::string> unrelated_models_in(store const& files, std::string const& folder) {
  if (!files.is_folder(folder)) return {};
  name_list found = files.list(folder);
  try {
    if (!pipeline_index_in(found).empty() || contains(found, modules_index) || find_weights(files, folder)) return {};
  } catch (error const& cause) {
    if (cause.code() != errc::usage) return {};  // It is one checkpoint, and damaged.
  }
  std::erase_if(found, [&](std::string const& name) {
    std::string const path = join_path(folder, name);
    if (!files.is_folder(path)) return !could_be_weights(name);
    name_list const inner = name.starts_with('.') ? name_list{} : files.list(path);
    return pipeline_index_in(inner).empty() && !has_conventional_weights(inner) &&
           std::ranges::count_if(inner, could_be_weights) != 1 && !is_save_of_ranks(inner);
  });
  return found;
}

std::string checkpoint_stem(std::string_view path) {
  std::string name = file_name_of(path);
  if (name.ends_with(index_suffix)) name.resize(name.size() - index_suffix.size());
  if (container_named(name) != nullptr) name.resize(name.rfind('.'));
  return name;
}

}  // namespace gpudiff
