#include "formats/open.hpp"

#include <algorithm>

#include "formats/archive/read.hpp"
#include "formats/dcp/hugging_face.hpp"
#include "formats/dcp/read.hpp"
#include "formats/exports.hpp"
#include "formats/fingerprint/read.hpp"
#include "formats/folders/folder.hpp"
#include "formats/folders/settings.hpp"
#include "formats/folders/shard_index.hpp"
#include "formats/gguf/read.hpp"
#include "formats/identify.hpp"
#include "formats/limits.hpp"
#include "formats/memory/held_store.hpp"
#include "formats/ranks/readers.hpp"
#include "formats/ranks/zero_states.hpp"
#include "formats/safetensors/safetensors.hpp"
#include "formats/torch/read.hpp"
#include "io/paths.hpp"

namespace gpudiff {
namespace {

/// A shard or an archive's member is one file, whatever it says of itself: indexes and parts cannot lead to further
/// ones.
enum class role { checkpoint, shard, member };

checkpoint open_file(std::string const& path, open_options const& options, role wanted);

/// Shards lie beside the path as given. In the hub cache that is a link, and its target has no neighbours.
std::string path_of_shard(store const& files, std::string const& sibling, std::string const& name,
                          char const* what = "shard") {
  require_inside_folder(name);
  std::string path = join_path(parent_of(sibling), name);
  if (!files.status(path)) fail(errc::corrupt_file, "the {} {} is missing; copy or download it", what, path);
  return path;
}

/// Empty for one rank's part of a model whose other ranks have files beside it.
std::optional<checkpoint> read_torch(torch::container const& saved, std::string const& path,
                                     open_options const& options, role wanted) {
  torch::rank_contents contents = torch::read_rank(saved, path, options.root);
  if (!contents.distributed.empty() && wanted == role::checkpoint && ranks::has_rank_in_name(file_name_of(path)))
    return std::nullopt;
  checkpoint index = torch::as_whole(std::move(contents));
  if (options.parts == part_choice::loaded) torch::drop_listed_aliases(saved, index);
  ranks::report_partitioned_parameters(saved, path, index);
  if (options.list_checksums) index.checksums = saved.list_checksums();
  return index;
}

std::optional<checkpoint> read_bytes(location const& bytes, std::uint64_t size, std::string const& path,
                                     open_options const& options, role wanted);

checkpoint read_archive(std::vector<archive::member> members, std::string_view what, std::string const& path,
                        open_options const& options, role wanted) {
  if (wanted == role::member)
    fail(errc::unsupported, "this is an archive within an archive; unpack the outer one first");
  return archive::read(std::move(members), what, [&](location const& bytes, std::uint64_t size) {
    return read_bytes(bytes, size, path, options, role::member).value_or(checkpoint{});
  });
}

std::optional<checkpoint> read_bytes(location const& bytes, std::uint64_t size, std::string const& path,
                                     open_options const& options, role wanted) {
  auto const open_shard = [&](std::string const& name) {
    return open_file(path_of_shard(*options.files, path, name), options, role::shard);
  };
  auto const open_data = [&](std::string const& name) {
    if (wanted == role::member)
      fail(errc::unsupported, "its external data is not read from an archive; unpack that first");
    std::string const full = path_of_shard(*options.files, path, name, "file of external data");
    return with_context(full, [&] { return options.files->open(full); });
  };
  switch (file_kind const kind = identify(bytes.read(0, std::min<std::uint64_t>(size, identifying_bytes)))) {
    case file_kind::safetensors: return read_safetensors(bytes, size);
    case file_kind::torch_zip: {
      auto const records = std::make_shared<zip::archive const>(bytes, size);
      if (torch::is_torch_zip(*records)) return read_torch(torch::open_zip_container(records), path, options, wanted);
      return read_archive(archive::members_of_zip(records), "ZIP file", path, options, wanted);
    }
    case file_kind::tar:
      return read_archive(archive::members_of_tar(bytes, size), "tar archive", path, options, wanted);
    case file_kind::gzip:
      return read_archive(archive::members_of_gzipped_tar(bytes, size), "tar archive", path, options, wanted);
    case file_kind::torch_legacy: return read_torch(torch::open_legacy_container(bytes, size), path, options, wanted);
    case file_kind::gguf: {
      checkpoint part = gguf::read(bytes, size);
      return wanted != role::checkpoint ? part : gguf::join_parts(std::move(part), file_name_of(path), open_shard);
    }
    case file_kind::shard_index: break;
    default: return read_export(kind, bytes, size, options.root, open_data);
  }
  if (wanted != role::checkpoint) fail(errc::corrupt_file, "this is JSON text, not a shard of weights");
  if (size > limits::header_bytes) {
    fail(errc::unsupported, "this JSON file is past the limit of {} for an index", human_bytes(limits::header_bytes));
  }
  std::string const text = bytes.read(0, size);
  if (std::optional<checkpoint> recorded = read_fingerprint(text, path)) return recorded;
  return read_shard_index(text, open_shard, is_remote(path) ? 16 : 1);
}

checkpoint open_file(std::string const& path, open_options const& options, role wanted) {
  auto const file = with_context(path, [&] { return options.files->open(path); });
  checkpoint const* const held = held_index_of(*file);
  std::optional<checkpoint> index = held != nullptr ? *held : with_context(path, [&] {
    return read_bytes(whole_file(file), file->size(), file->path(), options, wanted);
  });
  if (!index) return ranks::read_per_rank(path, options);
  index->files.insert(index->files.begin(), file);
  return std::move(*index);
}

checkpoint open_dcp(std::string const& path, open_options const& options) {
  auto const open_in_folder = [&](std::string const& name) {
    std::string const full = path_of_shard(*options.files, path, name);
    return with_context(name, [&] { return options.files->open(full); });
  };
  std::string const folder = parent_of(path).empty() ? "." : parent_of(path);
  return with_context(folder, [&] {
    std::vector<std::string> names = options.files->list(folder);
    if (dcp::metadata_files(names).empty()) names.push_back(file_name_of(path));
    return dcp::read(names, open_in_folder, options.root, options.list_checksums);
  });
}

checkpoint open_layout(checkpoint_part const& part, open_options const& options) {
  switch (part.layout) {
    case part_layout::dcp: return open_dcp(part.path, options);
    case part_layout::dcp_hugging_face: return dcp::read_hugging_face(parent_of(part.path), options);
    case part_layout::deepspeed: return ranks::read_deepspeed(parent_of(part.path), options);
    case part_layout::per_rank: return ranks::read_per_rank(part.path, options);
    case part_layout::megatron: return ranks::read_megatron(parent_of(part.path), options);
    case part_layout::meta: return ranks::read_meta(parent_of(part.path), options);
    case part_layout::file: break;
  }
  return open_file(part.path, options, role::checkpoint);
}

checkpoint open_part(checkpoint_part const& part, open_options const& options) {
  checkpoint index = open_layout(part, options);
  if (!part.folder.empty()) note_other_files(*options.files, part.folder, index);
  if (auto const folder = part.settings_folder(); folder && index.format != file_format::fingerprint)
    read_settings(*options.files, *folder, part.prefix, index);
  return index;
}

}  // namespace

checkpoint open_checkpoint(std::string const& path, open_options const& options) {
  checkpoint_plan plan = plan_checkpoint(*options.files, path, options.parts);
  bool const has_own_weights = plan.parts[0].prefix.empty();
  if (has_own_weights && !plan.notes.has_modules) return open_part(plan.parts[0], options);
  checkpoint whole = std::move(plan.notes);
  for (checkpoint_part const& part : plan.parts) {
    checkpoint index = open_part(part, options);
    bool const is_first = &part == &plan.parts.front();
    if (is_first) whole.metadata = index.metadata;
    if (is_first || whole.format != file_format::safetensors) whole.format = index.format;
    absorb_provenance(whole, index, part.prefix);
    whole.settings.insert(whole.settings.end(), index.settings.begin(), index.settings.end());
    append_tensors(whole, std::move(index.tensors), part.prefix);
  }
  if (!has_own_weights) note_other_files(*options.files, path, whole);
  with_context(path, [&] { sort_tensors(whole); });
  return whole;
}

}  // namespace gpudiff
