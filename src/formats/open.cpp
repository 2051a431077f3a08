#include "formats/open.hpp"

#include <algorithm>

#include "formats/folder.hpp"
#include "formats/identify.hpp"
#include "formats/limits.hpp"
#include "formats/safetensors/read.hpp"
#include "formats/shard_index.hpp"

namespace gpudiff {
namespace {

/// A shard is one file, whatever it says of itself: indexes cannot lead to further indexes.
enum class role { checkpoint, shard };

checkpoint open_file(std::string const& path, open_options const& options, role wanted);

/// Shards lie beside the path as given. In the hub cache that is a link, and its target has no neighbours.
checkpoint open_shard(std::string const& sibling, std::string const& name, open_options const& options) {
  std::string const path = join_path(parent_of(sibling), name);
  if (!status_of(path)) fail(errc::corrupt_file, "the shard {} is missing; copy or download it", path);
  return open_file(path, options, role::shard);
}

checkpoint read_file(std::shared_ptr<input_file const> const& file, open_options const& options, role wanted) {
  location const bytes = whole_file(file);
  switch (identify(bytes.read(0, std::min<std::uint64_t>(file->size(), identifying_bytes)))) {
    case file_kind::safetensors: return read_safetensors(bytes, file->size());
    case file_kind::shard_index: break;
    default: fail(errc::unsupported, "torch and GGUF files cannot be read; convert it to safetensors");
  }
  if (wanted == role::shard) fail(errc::corrupt_file, "this is JSON text, not a shard of weights");
  if (file->size() > limits::header_bytes) {
    fail(errc::unsupported, "this JSON file is past the limit of {} for an index", human_bytes(limits::header_bytes));
  }
  return read_shard_index(bytes.read(0, file->size()),
                          [&](std::string const& name) { return open_shard(file->path(), name, options); });
}

checkpoint open_file(std::string const& path, open_options const& options, role wanted) {
  return with_context(path, [&] {
    auto const file = std::make_shared<input_file const>(path, options.files);
    checkpoint index = read_file(file, options, wanted);
    index.files.insert(index.files.begin(), file);
    return index;
  });
}

}  // namespace

checkpoint open_checkpoint(std::string const& path, open_options const& options) {
  std::vector<checkpoint_part> const parts = parts_of_checkpoint(path);
  if (parts[0].prefix.empty()) return open_file(parts[0].path, options, role::checkpoint);
  checkpoint whole;
  for (checkpoint_part const& part : parts) {
    checkpoint index = open_file(part.path, options, role::checkpoint);
    if (whole.format.empty()) whole.metadata = index.metadata;
    if (whole.format != "safetensors") whole.format = index.format;
    absorb_provenance(whole, index);
    for (tensor& entry : index.tensors) {
      entry.name.insert(0, part.prefix);
      whole.tensors.push_back(std::move(entry));
    }
  }
  with_context(path, [&] { sort_tensors(whole); });
  return whole;
}

}  // namespace gpudiff
