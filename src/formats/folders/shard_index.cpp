#include "formats/folders/shard_index.hpp"

#include <algorithm>
#include <map>

#include "core/decode_text.hpp"
#include "core/json.hpp"
#include "core/parallel.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "io/paths.hpp"

namespace gpudiff {
namespace {

using names_by_shard = std::map<std::string, std::vector<std::string>>;

names_by_shard read_weight_map(std::string_view text) {
  value const index = with_context("not a whole shard index", [&] { return parse_json(decode_text_file(text)); });
  if (index["error"].if_text() != nullptr) {
    fail(errc::corrupt_file, "this is a JSON error reply, not a checkpoint: \"{}\"", index["error"].text());
  }
  if (index["weight_map"].if_object() == nullptr) {
    fail(errc::corrupt_file, "this JSON file is not a checkpoint, nor a shard index: it has no 'weight_map'");
  }
  require_room_for_tensor(index["weight_map"].members().size());
  names_by_shard shards;
  for (member const& entry : index["weight_map"].members()) {
    if (entry.content.if_text() == nullptr)
      fail(errc::corrupt_file, "tensor '{}': its shard is not a file name", entry.key);
    shards[entry.content.text()].push_back(entry.key);
  }
  return shards;
}

}  // namespace

void require_inside_folder(std::string const& shard) {
  std::vector<std::string> const parts = split(shard, '/');
  if (shard.empty() || shard.starts_with('/') || is_remote(shard) || contains(parts, "..")) {
    fail(errc::corrupt_file, "it names the shard '{}', which is outside its folder", shard);
  }
}

checkpoint read_shard_index(std::string_view text, std::function<checkpoint(std::string const&)> const& open_shard,
                            unsigned at_once) {
  names_by_shard const by_name = read_weight_map(text);
  std::vector<names_by_shard::value_type const*> shards;
  for (auto const& shard : by_name) shards.push_back(&shard);
  std::vector<checkpoint> opened(at_once);
  checkpoint whole;
  for (std::size_t i = 0; i < shards.size(); ++i) {
    if (i % at_once == 0) {
      parallel_for(std::min<std::size_t>(at_once, shards.size() - i), at_once,
                   [&](std::size_t further) { opened[further] = open_shard(shards[i + further]->first); });
    }
    auto const& [shard, names] = *shards[i];
    checkpoint const part = std::move(opened[i % at_once]);
    if (i == 0) {
      whole.format = part.format;
      whole.metadata = part.metadata;
    }
    absorb_provenance(whole, part);
    for (std::string const& name : names) {
      tensor const* const found = part.find(name);
      if (found == nullptr)
        fail(errc::corrupt_file, "tensor '{}' is not in the shard {} that the index names", name, shard);
      whole.tensors.push_back(*found);
    }
    if (part.tensors.size() > names.size()) {
      whole.notices.push_back({shard,
                               formatted("ignored {} that the index does not place in this shard",
                                         counted(part.tensors.size() - names.size(), "tensor")),
                               notice_kind::inconsistency});
    }
  }
  sort_tensors(whole);
  return whole;
}

}  // namespace gpudiff
