#include "formats/open.hpp"

#include <algorithm>

#include "formats/dcp/read.hpp"
#include "formats/folder.hpp"
#include "formats/gguf/read.hpp"
#include "formats/identify.hpp"
#include "formats/limits.hpp"
#include "formats/safetensors/read.hpp"
#include "formats/settings.hpp"
#include "formats/shard_index.hpp"
#include "formats/torch/read.hpp"
#include "io/paths.hpp"

namespace gpudiff {
namespace {

/// A shard is one file, whatever it says of itself: indexes and parts cannot lead to further ones.
enum class role { checkpoint, shard };

checkpoint open_file(std::string const& path, open_options const& options, role wanted);

/// Shards lie beside the path as given. In the hub cache that is a link, and its target has no neighbours.
std::string path_of_shard(store const& files, std::string const& sibling, std::string const& name) {
  require_inside_folder(name);
  std::string path = join_path(parent_of(sibling), name);
  if (!files.status(path)) fail(errc::corrupt_file, "the shard {} is missing; copy or download it", path);
  return path;
}

checkpoint read_file(std::shared_ptr<input_file const> const& file, open_options const& options, role wanted) {
  location const bytes = whole_file(file);
  std::string const& path = file->path();
  auto const open_shard = [&](std::string const& name) {
    return open_file(path_of_shard(*options.files, path, name), options, role::shard);
  };
  switch (identify(bytes.read(0, std::min<std::uint64_t>(file->size(), identifying_bytes)))) {
    case file_kind::safetensors: return read_safetensors(bytes, file->size());
    case file_kind::torch_zip: {
      torch::container const saved = torch::open_zip_container(bytes, file->size());
      checkpoint index = torch::read(saved, path, options.root);
      if (options.list_checksums) index.checksums = saved.list_checksums();
      return index;
    }
    case file_kind::torch_legacy:
      return torch::read(torch::open_legacy_container(bytes, file->size()), path, options.root);
    case file_kind::gguf: {
      checkpoint part = gguf::read(bytes, file->size());
      return wanted == role::shard ? part : gguf::join_parts(std::move(part), file_name_of(path), open_shard);
    }
    case file_kind::shard_index: break;
  }
  if (wanted == role::shard) fail(errc::corrupt_file, "this is JSON text, not a shard of weights");
  if (file->size() > limits::header_bytes) {
    fail(errc::unsupported, "this JSON file is past the limit of {} for an index", human_bytes(limits::header_bytes));
  }
  return read_shard_index(bytes.read(0, file->size()), open_shard);
}

checkpoint open_file(std::string const& path, open_options const& options, role wanted) {
  return with_context(path, [&] {
    auto const file = options.files->open(path);
    checkpoint index = read_file(file, options, wanted);
    index.files.insert(index.files.begin(), file);
    return index;
  });
}

/// A DCP folder is known by the name of its metadata, which is a pickle like any other.
checkpoint open_part(std::string const& path, open_options const& options) {
  if (dcp::metadata_files({file_name_of(path)}).empty()) return open_file(path, options, role::checkpoint);
  auto const open_in_folder = [&](std::string const& name) {
    std::string const full = path_of_shard(*options.files, path, name);
    return with_context(name, [&] { return options.files->open(full); });
  };
  std::string const folder = parent_of(path).empty() ? "." : parent_of(path);
  return with_context(folder, [&] {
    std::vector<std::string> const names = dcp::metadata_files(options.files->list(folder));
    return dcp::read(names.empty() ? std::vector{file_name_of(path)} : names, open_in_folder, options.root,
                     options.list_checksums);
  });
}

}  // namespace

checkpoint open_checkpoint(std::string const& path, open_options const& options) {
  std::vector<checkpoint_part> const parts = parts_of_checkpoint(*options.files, path);
  if (parts[0].prefix.empty()) {
    checkpoint index = open_part(parts[0].path, options);
    read_settings(*options.files, parent_of(parts[0].path), "", index);
    return index;
  }
  checkpoint whole;
  for (checkpoint_part const& part : parts) {
    checkpoint index = open_part(part.path, options);
    bool const is_first = &part == &parts.front();
    if (is_first) whole.metadata = index.metadata;
    if (is_first || whole.format != file_format::safetensors) whole.format = index.format;
    absorb_provenance(whole, index);
    read_settings(*options.files, parent_of(part.path), part.prefix, whole);
    for (tensor& entry : index.tensors) {
      entry.name.insert(0, part.prefix);
      whole.tensors.push_back(std::move(entry));
    }
  }
  with_context(path, [&] { sort_tensors(whole); });
  return whole;
}

}  // namespace gpudiff
