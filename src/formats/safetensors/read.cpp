#include "formats/safetensors/safetensors.hpp"

#include <algorithm>
#include <utility>

#include "core/json.hpp"
#include "core/natural_order.hpp"
#include "core/prefault.hpp"
#include "core/text.hpp"
#include "formats/limits.hpp"
#include "formats/safetensors/plain_header.hpp"

namespace gpudiff {
namespace {

constexpr std::uint64_t length_bytes = 8;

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

void require_bytes_of_shape(header_entry const& entry) {
  if (entry.end < entry.begin)
    fail(errc::corrupt_file, "its end offset {} is before its begin {}", entry.end, entry.begin);
  if (std::uint64_t const bytes = byte_size(entry.type, entry.dims); bytes != entry.end - entry.begin) {
    fail(errc::corrupt_file, "shape {} of {} needs {} bytes, but its offsets span {}", shape_text(entry.dims),
         name_of(entry.type), bytes, entry.end - entry.begin);
  }
}

tensor tensor_of(header_entry entry, location const& data) {
  require_bytes_of_shape(entry);
  return {{std::string{entry.name}, entry.type, std::move(entry.dims)},
          {data.data, checked_add(data.offset, entry.begin)}};
}

/// The specification wants strings, but some trainers write numbers and objects.
object read_metadata(value const& entry) {
  if (!entry.is_null() && entry.if_object() == nullptr) fail(errc::corrupt_file, "'__metadata__' is not a JSON object");
  object metadata;
  for (member const& item : entry.members()) metadata.add(item.key, plain_text(item.content));
  return metadata;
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

std::string read_header(location const& file, std::uint64_t size) {
  if (size < length_bytes)
    fail(errc::corrupt_file, "truncated: {} bytes are too few for any checkpoint's header", size);
  auto const length = little_at<std::uint64_t>(file.read(0, length_bytes), 0);
  if (length > size - length_bytes) {
    fail(errc::corrupt_file, "truncated or damaged: its header length is {} bytes, but only {} follow", length,
         size - length_bytes);
  }
  if (length > limits::header_bytes) {
    fail(errc::unsupported, "its header of {} is past the limit of {}", human_bytes(length),
         human_bytes(limits::header_bytes));
  }
  return file.read(length_bytes, length);
}

/// In natural order, with no overlap and no gap.
struct checked_index {
  checkpoint index;
  /// Of the last tensor's bytes.
  std::uint64_t end = 0;
  bool has_unplaced = false;  ///< empty tensors whose offsets are not checked yet
};

/// A header's entries in a few arrays, so that each tensor is made only once, in its final place.
class plain_listing {
 public:
  explicit plain_listing(std::size_t header_bytes) {
    constexpr std::size_t least_entry_bytes = 48;
    std::size_t const most = std::min<std::size_t>(header_bytes / least_entry_bytes, limits::tensors);
    entries_.reserve(most);
    names_.reserve(most);
    sizes_.reserve(2 * most);
  }

  void add(header_entry const& entry) {
    require_room_for_tensor(entries_.size());
    require_bytes_of_shape(entry);
    entries_.push_back({entry.begin, entry.end, static_cast<std::uint32_t>(sizes_.size()),
                        static_cast<std::uint16_t>(entry.dims.size()), entry.type});
    names_.push_back(entry.name);
    sizes_.insert(sizes_.end(), entry.dims.begin(), entry.dims.end());
  }

  /// Nothing if a name is repeated, or the bytes have a gap or an overlap.
  std::optional<checked_index> finish(location const& data) && {
    ordered_names const order = natural_order(names_);
    if (order.repeated) return std::nullopt;
    checked_index made;
    // Made in this order, the names and shapes lie in memory as every later pass reads them.
    reserve_filled(made.index.tensors, entries_.size());
    for (std::size_t const place : order.places) {
      listed const& one = entries_[place];
      auto const dims = std::span{sizes_}.subspan(one.first_size, one.rank);
      made.index.tensors.push_back({{std::string{names_[place]}, one.type, {dims.begin(), dims.end()}},
                                    {data.data, checked_add(data.offset, one.begin)}});
    }
    auto const by_bytes = [](listed const& a, listed const& b) {
      return a.begin != b.begin ? a.begin < b.begin : a.end < b.end;
    };
    if (!std::ranges::is_sorted(entries_, by_bytes)) std::ranges::sort(entries_, by_bytes);
    std::uint64_t end = 0;
    for (listed const& one : entries_) {
      if (std::exchange(end, one.end) != one.begin) return std::nullopt;
    }
    made.end = checked_add(data.offset, end);
    return made;
  }

 private:
  struct listed {
    std::uint64_t begin;
    std::uint64_t end;
    std::uint32_t first_size;
    std::uint16_t rank;
    dtype type;
  };
  std::vector<listed> entries_;
  std::vector<std::string_view> names_;
  std::vector<std::uint64_t> sizes_;
};

/// Nothing if the header is unusual, or wrong: `index_of_any` then reads it, or says where the fault is.
std::optional<checked_index> index_of_plain(std::string_view header, location const& data) {
  plain_listing listing{header.size()};
  object metadata;
  auto const take_metadata = [&](std::string_view json) { metadata = read_metadata(parse_json(json)); };
  try {
    if (!scan_plain_header(header, take_metadata, [&](header_entry const& entry) { listing.add(entry); }))
      return std::nullopt;
    std::optional<checked_index> made = std::move(listing).finish(data);
    if (made) made->index.metadata = std::move(metadata);
    return made;
  } catch (error const&) {
    return std::nullopt;
  }
}

checked_index index_of_any(std::string_view header, location const& data) {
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

}  // namespace

checkpoint read_safetensors(location const& file, std::uint64_t size) {
  std::string const header = read_header(file, size);
  location const data = file.after(length_bytes + header.size());
  std::optional<checked_index> plain = index_of_plain(header, data);
  checked_index found = plain ? std::move(*plain) : index_of_any(header, data);
  checkpoint index = std::move(found.index);
  std::uint64_t const end = found.end;
  index.format = file_format::safetensors;
  size += file.offset;
  if (end > size || found.has_unplaced) require_tensors_within(index.tensors, size);
  if (end < size) {
    index.notices.push_back(
        {file.data->origin(), formatted("ignored {} after the last tensor; the safetensors library refuses such a file",
                                        counted(size - end, "trailing byte"))});
  }
  return index;
}

}  // namespace gpudiff
