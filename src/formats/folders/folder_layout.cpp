#include "formats/folders/folder_layout.hpp"

#include <map>
#include <numeric>

#include "core/error.hpp"
#include "core/json.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "formats/folders/modules.hpp"
#include "formats/folders/pipeline.hpp"
#include "io/paths.hpp"

namespace gpudiff {
namespace {

using tensor_numbers = std::vector<std::size_t>;

/// The name that the loader of this folder's config looks for.
std::string stem_for(std::string const& folder, std::span<side_file const> side_files) {
  if (find_side_file(side_files, folder + "adapter_config.json") != nullptr) return "adapter_model";
  side_file const* const config = find_side_file(side_files, folder + "config.json");
  bool const is_diffusers = config != nullptr && contains(config->content(), "\"_class_name\"");
  return is_diffusers ? "diffusion_pytorch_model" : "model";
}

/// Its data, and no less than its entry in a header.
std::uint64_t bytes_in_shard(tensor_header const& entry) {
  return entry.bytes() + to_json(entry.name).size() + to_json(entry.dims).size() + 96;
}

std::vector<tensor_numbers> groups_of(std::span<tensor_header const> tensors, folder_part const& part,
                                      sharding const& rule) {
  std::vector<tensor_numbers> groups;
  std::map<std::string, std::size_t> numbers;
  for (std::size_t const i : part.tensors) {
    auto const [entry, is_new] = numbers.try_emplace(rule.group_of(tensors[i].name), groups.size());
    (is_new ? groups.emplace_back() : groups[entry->second]).push_back(i);
  }
  return groups;
}

std::vector<tensor_numbers> fill_shards(std::span<tensor_header const> tensors,
                                        std::vector<tensor_numbers> const& groups, sharding const& rule) {
  constexpr std::uint64_t empty_file = 64;
  std::vector<tensor_numbers> shards(1);
  std::uint64_t used = empty_file + rule.metadata_bytes;
  for (tensor_numbers const& group : groups) {
    std::uint64_t bytes = 0;
    for (std::size_t const i : group) bytes += bytes_in_shard(tensors[i]);
    if (!shards.back().empty() && used + bytes > rule.most_bytes) {
      shards.emplace_back();
      used = empty_file;
    }
    shards.back().insert(shards.back().end(), group.begin(), group.end());
    used += bytes;
  }
  return shards;
}

std::string index_of_shards(std::span<tensor_header const> tensors, std::span<shard_plan const> shards) {
  std::map<std::string, std::string> sorted;
  std::uint64_t bytes = 0;
  for (shard_plan const& shard : shards) {
    for (std::size_t const i : shard.tensors) {
      sorted.emplace(tensors[i].name.substr(shard.prefix_bytes), shard.name.substr(shard.prefix_bytes));
      bytes += tensors[i].bytes();
    }
  }
  object places;
  for (auto const& [name, shard] : sorted) places.add(name, shard);
  return to_indented_json(object{{"metadata", object{{"total_size", bytes}}}, {"weight_map", std::move(places)}});
}

}  // namespace

std::vector<folder_part> parts_of_folder(std::span<tensor_header const> tensors,
                                         std::span<side_file const> side_files) {
  folder_part whole{"", tensor_numbers(tensors.size())};
  std::iota(whole.tensors.begin(), whole.tensors.end(), 0);
  std::vector<std::string> names;
  std::vector<std::string> folders;
  for (side_file const& file : side_files) {
    std::string const folder = parent_of(file.name);
    if (folder.empty()) names.push_back(file.name);
    if (!folder.empty() && !contains(folders, folder)) folders.push_back(folder);
  }
  bool const is_pipeline = !pipeline_index_in(names).empty();
  if (!is_pipeline && !contains(names, modules_index)) return {whole};
  std::map<std::string, folder_part, decltype(&natural_less)> by_folder{natural_less};
  tensor_header const* stray = nullptr;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    std::string folder;
    for (std::string const& known : folders) {
      if (known.size() > folder.size() && tensors[i].name.starts_with(replace_all(known, "/", ".") + "."))
        folder = known;
    }
    if (folder.empty() && is_pipeline) {
      stray = &tensors[i];
    } else {
      by_folder.try_emplace(folder, folder_part{folder.empty() ? "" : folder + "/"}).first->second.tensors.push_back(i);
    }
  }
  if (by_folder.empty()) return {whole};
  if (stray != nullptr)
    fail(errc::refused, "tensor '{}' is in no part of the pipeline that has a config; write a file, or leave it out",
         stray->name);
  std::vector<folder_part> parts;
  parts.reserve(by_folder.size());
  for (auto& [folder, part] : by_folder) parts.push_back(std::move(part));
  return parts;
}

folder_layout lay_out_folder(std::span<tensor_header const> tensors, std::span<folder_part const> parts,
                             std::vector<side_file> side_files, sharding const& rule, std::string const& own_stem) {
  folder_layout layout{{}, std::move(side_files)};
  for (folder_part const& part : parts) {
    std::string const stem = !own_stem.empty() ? own_stem : stem_for(part.folder, layout.side_files);
    // PEFT reads no index, and neither do sentence-transformers' own modules.
    bool const is_module = !part.folder.empty() && find_side_file(layout.side_files, modules_index) != nullptr;
    std::vector<tensor_numbers> filled = stem.starts_with("adapter") || is_module
                                             ? std::vector<tensor_numbers>{part.tensors}
                                             : fill_shards(tensors, groups_of(tensors, part, rule), rule);
    for (std::size_t i = 0; i < filled.size(); ++i) {
      std::string const number = filled.size() > 1 ? formatted("-{:05}-of-{:05}", i + 1, filled.size()) : "";
      layout.shards.push_back(
          {formatted("{}{}{}.safetensors", part.folder, stem, number), std::move(filled[i]), part.folder.size()});
    }
    if (filled.size() == 1) continue;
    layout.side_files.push_back(side_file_of(part.folder + stem + ".safetensors.index.json",
                                             index_of_shards(tensors, std::span{layout.shards}.last(filled.size()))));
  }
  return layout;
}

}  // namespace gpudiff
