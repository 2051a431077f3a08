#include <algorithm>
#include <charconv>
#include <cstring>
#include <utility>

#include "core/json.hpp"
#include "core/natural_order.hpp"
#include "core/prefault.hpp"
#include "formats/limits.hpp"
#include "formats/safetensors/header.hpp"

namespace gpudiff {
namespace {

/// Each step consumes what it names, or returns false.
class plain_scanner {
 public:
  explicit plain_scanner(std::string_view text) : rest_{text} {}

  [[nodiscard]] std::string_view rest() const { return rest_; }

  [[gnu::always_inline]] bool literal(std::string_view expected) {
    if (rest_.size() < expected.size() || std::memcmp(rest_.data(), expected.data(), expected.size()) != 0)
      return false;
    rest_.remove_prefix(expected.size());
    return true;
  }

  /// An object of strings. A JSON parser reads what is in them.
  bool metadata() {
    if (!literal("{")) return false;
    if (literal("}")) return true;
    do {
      if (!any_string() || !literal(":") || !any_string()) return false;
    } while (literal(","));
    return literal("}");
  }

  bool entry(header_entry& found) {
    std::string_view type_name;
    if (!ascii_string(found.name) || found.name == "__metadata__" || !literal(R"(:{"dtype":)") ||
        !ascii_string(type_name))
      return false;
    if (type_name != name_of(last_type_)) {
      std::optional<dtype> const type = dtype_named(type_name);
      if (!type || *type > dtype::u64) return false;
      last_type_ = *type;
    }
    found.type = last_type_;
    return literal(R"(,"shape":[)") && sizes(found.dims) && literal(R"(],"data_offsets":[)") && count(found.begin) &&
           literal(",") && count(found.end) && literal("]}");
  }

 private:
  bool any_string() {
    if (!literal("\"")) return false;
    std::size_t end = 0;
    while (end < rest_.size() && rest_[end] != '"') end += rest_[end] == '\\' ? 2 : 1;
    rest_.remove_prefix(std::min(end, rest_.size()));
    return literal("\"");
  }

  bool ascii_string(std::string_view& found) {
    if (!literal("\"")) return false;
    found = rest_.substr(0, rest_.find('"'));
    rest_.remove_prefix(found.size());
    return std::ranges::all_of(found, [](char c) { return c >= ' ' && c <= '~' && c != '\\'; }) && literal("\"");
  }

  bool count(std::uint64_t& found) {
    found = 0;
    if (literal("0")) return true;  // JSON has no leading zeros, so a digit after it fails the next step.
    auto const [end, fault] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), found);
    rest_.remove_prefix(static_cast<std::size_t>(end - rest_.data()));
    return fault == std::errc{};
  }

  bool sizes(shape& found) {
    found.clear();
    if (rest_.starts_with(']')) return true;
    do {
      if (found.size() == limits::dimensions || !count(found.emplace_back())) return false;
    } while (literal(","));
    return true;
  }

  std::string_view rest_;
  dtype last_type_ = dtype::f32;
};

/// A header's entries in a few arrays, so that each tensor is made only once, in its final place.
class plain_listing {
 public:
  explicit plain_listing(std::size_t expected) {
    reserve_filled(entries_, expected);
    reserve_filled(names_, expected);
    reserve_filled(sizes_, 2 * expected);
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

std::optional<checked_index> scan_header(std::string_view header, location const& data) {
  plain_scanner scanner{header};
  if (!scanner.literal("{")) return std::nullopt;
  object metadata;
  if (scanner.literal(R"("__metadata__":)")) {
    std::string_view const from = scanner.rest();
    if (!scanner.metadata()) return std::nullopt;
    metadata = read_metadata(parse_json(from.substr(0, from.size() - scanner.rest().size())));
    if (!scanner.literal(",")) return std::nullopt;
  }
  std::size_t const all_bytes = scanner.rest().size();
  header_entry entry;
  if (!scanner.entry(entry)) return std::nullopt;
  // The other entries are about as long as the first.
  plain_listing listing{std::min<std::size_t>(all_bytes / (all_bytes - scanner.rest().size()), limits::tensors)};
  listing.add(entry);
  while (scanner.literal(",")) {
    if (!scanner.entry(entry)) return std::nullopt;
    listing.add(entry);
  }
  if (!scanner.literal("}") || scanner.rest().find_first_not_of(' ') != std::string_view::npos) return std::nullopt;
  std::optional<checked_index> made = std::move(listing).finish(data);
  if (made) made->index.metadata = std::move(metadata);
  return made;
}

}  // namespace

std::optional<checked_index> index_of_plain_header(std::string_view header, location const& data) {
  try {
    return scan_header(header, data);
  } catch (error const&) {
    return std::nullopt;  // The JSON parser names the tensor too.
  }
}

}  // namespace gpudiff
