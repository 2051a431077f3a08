#include "formats/safetensors/header.hpp"

#include <utility>

#include "core/json.hpp"
#include "core/text.hpp"
#include "formats/limits.hpp"

namespace gpudiff {
namespace {

shape read_counts(value const& entry, char const* field) {
  array const* const items = entry[field].if_array();
  if (items == nullptr) fail(errc::corrupt_file, "'{}' is missing or is not a list", field);
  if (items->size() > limits::dimensions) {
    fail(errc::unsupported, "'{}' is longer than the limit of {} dimensions", field, limits::dimensions);
  }
  shape counts;
  counts.reserve(items->size());
  for (value const& item : *items) {
    std::optional<std::uint64_t> const count = item.if_count();
    if (!count) fail(errc::corrupt_file, "'{}' holds {}, which is negative or not an integer", field, to_json(item));
    counts.push_back(*count);
  }
  return counts;
}

header_entry read_entry(std::string_view name, value const& entry) {
  if (entry["dtype"].if_text() == nullptr) fail(errc::corrupt_file, "'dtype' is missing");
  std::optional<dtype> const type = dtype_named(entry["dtype"].text());
  if (!type || *type > dtype::u64) fail(errc::unsupported, "unknown dtype '{}'", entry["dtype"].text());
  shape dims = read_counts(entry, "shape");
  shape const range = read_counts(entry, "data_offsets");
  if (range.size() != 2) fail(errc::corrupt_file, "'data_offsets' must be a begin and an end");
  return {name, *type, std::move(dims), range[0], range[1]};
}

tensor tensor_of(header_entry entry, location const& data) {
  require_bytes_of_shape(entry);
  return {{std::string{entry.name}, entry.type, std::move(entry.dims)},
          {data.data, checked_add(data.offset, entry.begin)}};
}

void warn_unless_text(value const& metadata, std::string const& path, checkpoint& index) {
  std::vector<std::string> keys;
  for (member const& item : metadata.members()) {
    if (item.content.if_text() == nullptr) keys.push_back("'" + item.key + "'");
  }
  if (keys.empty()) return;
  index.notices.push_back(
      {path,
       formatted("its metadata has no string for {}; the safetensors library refuses such a file", join_some(keys))});
}

/// Returns where the last tensor ends.
std::uint64_t require_no_gap(std::vector<tensor const*> const& by_offset, std::uint64_t end) {
  for (tensor const* entry : by_offset) {
    if (entry->where.offset != end) {
      fail(errc::corrupt_file, "there is a gap of {} bytes before tensor '{}'", entry->where.offset - end, entry->name);
    }
    end = checked_add(end, entry->bytes());
  }
  return end;
}

}  // namespace

void require_bytes_of_shape(header_entry const& entry) {
  if (entry.end < entry.begin)
    fail(errc::corrupt_file, "its end offset {} is before its begin {}", entry.end, entry.begin);
  if (std::uint64_t const bytes = byte_size(entry.type, entry.dims); bytes != entry.end - entry.begin) {
    fail(errc::corrupt_file, "shape {} of {} needs {} bytes, but its offsets span {}", shape_text(entry.dims),
         name_of(entry.type), bytes, entry.end - entry.begin);
  }
}

/// The specification wants strings, but some trainers write numbers and objects.
object read_metadata(value const& entry) {
  if (!entry.is_null() && entry.if_object() == nullptr) fail(errc::corrupt_file, "'__metadata__' is not a JSON object");
  object metadata;
  for (member const& item : entry.members()) metadata.add(item.key, plain_text(item.content));
  return metadata;
}

checked_index index_of_any_header(std::string_view header, location const& data) {
  checkpoint index;
  with_context("header", [&] {
    for_each_json_member(header, [&](std::string const& name, value const& entry) {
      if (name == "__metadata__") {
        index.metadata = read_metadata(entry);
        warn_unless_text(entry, data.data->origin(), index);
        return;
      }
      require_room_for_tensor(index.tensors.size());
      try {
        index.tensors.push_back(tensor_of(read_entry(name, entry), data));
      } catch (error const& cause) {
        fail(cause.code(), "tensor '{}': {}", name, cause.what());
      }
    });
  });
  std::vector<tensor const*> const by_offset = require_no_overlap(index.tensors);
  std::uint64_t const end = require_no_gap(by_offset, data.offset);
  bool const has_empty = by_offset.size() != index.tensors.size();
  sort_tensors(index);
  return {std::move(index), end, has_empty};
}

}  // namespace gpudiff
