#include "formats/dcp/hugging_face.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/json.hpp"
#include "core/text.hpp"
#include "formats/ranks/rank_file.hpp"
#include "formats/safetensors/safetensors.hpp"
#include "formats/torch/distributed.hpp"
#include "formats/unread.hpp"
#include "io/paths.hpp"

namespace gpudiff::dcp {
namespace {

constexpr char const* sharding_key = "DCP_SHARDING_INFO";

/// All three count from 1.
struct shard_name {
  std::uint64_t shard, file, files;
};

std::optional<shard_name> parse_shard_name(std::string const& name) {
  std::vector<std::string> const words = split(name, '-');
  if (words.size() != 6 || words[0] != "shard" || words[2] != "model" || words[4] != "of") return std::nullopt;
  auto const shard = ranks::number_between(words[1], "", "");
  auto const file = ranks::number_between(words[3], "", "");
  auto const files = ranks::number_between(words[5], "", ".safetensors");
  return shard && file && files ? std::optional{shard_name{*shard, *file, *files}} : std::nullopt;
}

/// Returns the number of ranks. A rank may have nothing for one of the files.
std::uint64_t require_all_shards(std::string const& folder, std::vector<shard_name> const& names) {
  std::set<std::uint64_t> shards;
  std::set<std::uint64_t> files;
  for (shard_name const& name : names) {
    shards.insert(name.shard);
    files.insert(name.file);
  }
  for (std::uint64_t shard = 1; shard <= shards.size(); ++shard) {
    if (!shards.contains(shard))
      ranks::fail_missing_rank(folder, std::to_string(shard - 1), formatted("shard-{:05}-model-*.safetensors", shard));
  }
  for (std::uint64_t file = 1; !names.empty() && file <= names[0].files; ++file) {
    if (!files.contains(file))
      fail(errc::corrupt_file, "{}: every rank's model-{:05}-of-{:05}.safetensors is missing", folder, file,
           names[0].files);
  }
  return shards.size();
}

using tensors_by_name = std::map<std::string, torch::distributed_tensor>;

/// No file has the whole shape, so it is as large as the chunks reach.
void add_chunk(tensor const& chunk, shape corner, tensors_by_name& all) {
  auto const [place, is_new] = all.try_emplace(chunk.name);
  torch::distributed_tensor& whole = place->second;
  if (is_new) whole = {{chunk.name, chunk.type, shape(chunk.dims.size())}};
  if (is_blocked(chunk.type)) fail(errc::unsupported, "chunks of {} are unsupported", name_of(chunk.type));
  if (chunk.type != whole.type || chunk.dims.size() != whole.dims.size() || corner.size() != whole.dims.size()) {
    fail(errc::corrupt_file, "its chunk, {} {} at {}, does not fit the others", name_of(chunk.type),
         shape_text(chunk.dims), shape_text(corner));
  }
  for (std::size_t i = 0; i < corner.size(); ++i) {
    if (chunk.dims[i] != 0) whole.dims[i] = std::max(whole.dims[i], checked_add(corner[i], chunk.dims[i]));
  }
  byte_size(whole.type, whole.dims);
  whole.pieces.push_back({std::move(corner), chunk.dims, chunk.where});
}

void add_shard(std::shared_ptr<input_file const> const& file, checkpoint& whole, tensors_by_name& all) {
  checkpoint const part = read_safetensors(whole_file(file), file->size());
  value const places = chunk_places(part);
  std::map<std::string_view, value const*> by_name;
  for (member const& place : places.members()) by_name[place.key] = &place.content;
  for (tensor const& chunk : part.tensors) {
    with_context("tensor '" + chunk.name + "'", [&] {
      if (!by_name.contains(chunk.name)) fail(errc::corrupt_file, "{} does not say where its chunk lies", sharding_key);
      add_chunk(chunk, corner_in(*by_name[chunk.name]), all);
    });
  }
  if (whole.files.empty()) whole.metadata = part.metadata;
  whole.files.push_back(file);
  absorb_provenance(whole, part);
}

}  // namespace

bool is_hugging_face_shard(std::string const& name) { return parse_shard_name(name).has_value(); }

value chunk_places(checkpoint const& file) {
  if (file.metadata[sharding_key].is_null())
    fail(errc::unsupported, "its metadata has no {}, which would say where its chunks lie", sharding_key);
  return with_context(sharding_key, [&] { return parse_json(file.metadata[sharding_key].text()); });
}

shape corner_in(value const& place) {
  shape corner;
  for (value const& offset : place["saved_offsets"].items()) {
    std::optional<std::uint64_t> const count = offset.if_count();
    if (!count) fail(errc::corrupt_file, "its chunk has an offset that is negative or not an integer");
    corner.push_back(*count);
  }
  return corner;
}

checkpoint read_hugging_face(std::string const& folder, open_options const& options) {
  std::vector<std::string> paths;
  std::vector<shard_name> names;
  for (std::string const& name : options.files->list(folder)) {
    std::optional<shard_name> const parsed = parse_shard_name(name);
    if (!parsed) continue;
    names.push_back(*parsed);
    paths.push_back(join_path(folder, name));
  }
  std::uint64_t const shards = require_all_shards(folder, names);
  checkpoint whole;
  whole.format = file_format::dcp;
  tensors_by_name all;
  for (std::string const& path : paths) with_context(path, [&] { add_shard(options.files->open(path), whole, all); });
  for (char const* key : {sharding_key, "DCP_VERSION"}) whole.metadata.erase(key);

  // The files do not say how many ranks there were. Only the last rank can have a chunk that is smaller than the first.
  bool has_last_rank = false;
  with_context(folder, [&] {
    for (auto& [name, entry] : all) {
      has_last_rank = has_last_rank || entry.pieces.back().dims != entry.pieces.front().dims;
      whole.tensors.push_back(torch::join_pieces(std::move(entry)));
    }
    sort_tensors(whole);
    select_root(whole, options.root);
  });
  if (shards == 1) {
    report_unread(whole, folder, {{"shard-00002", true}},
                  "rank 1 is missing, unless one rank saved it all: then name that rank's file");
  } else if (!has_last_rank) {
    whole.notices.push_back(
        {folder,
         formatted(
             "joined {} ranks; these files do not record how many there were, so check that none is missing at the end",
             shards)});
  }
  return whole;
}

}  // namespace gpudiff::dcp
