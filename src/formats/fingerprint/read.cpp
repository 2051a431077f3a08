#include "formats/fingerprint/read.hpp"

#include <algorithm>
#include <charconv>

#include "core/decode_text.hpp"
#include "core/json.hpp"
#include "core/ranges.hpp"

namespace gpudiff {
namespace {

constexpr char const* no_shapes_key = "gpudiff.no_shapes";
constexpr char const* scaling_key = "gpudiff.scaling";

/// Gives each tensor a range of its own, so that the extents of any view of them say which digests it is made of.
class digest_file final : public input_file {
 public:
  explicit digest_file(std::string path) : path_{std::move(path)} {}

  [[nodiscard]] std::string const& path() const override { return path_; }
  [[nodiscard]] file_status const& status() const override { return status_; }
  void require_unchanged() const override {}
  void read_parts(std::uint64_t /*offset*/, std::span<iovec> /*parts*/) const override {
    fail(errc::unsupported, "a fingerprint report has no values; only `diff` and `inspect` take one");
  }

  /// Returns where it starts. A gap follows it, so that no view runs from one tensor into the next.
  std::uint64_t add_range(std::uint64_t bytes) {
    return std::exchange(status_.size, checked_add(status_.size, checked_add(bytes, 1)));
  }

  std::multimap<std::uint64_t, recorded_piece> pieces;

 private:
  std::string path_;
  file_status status_;
};

recorded_piece piece_in(value const& described) {
  constexpr std::string_view prefix = "g1:";
  recorded_piece piece{};
  std::string const& text = described["digest"].text();
  bool is_valid = text.starts_with(prefix) && text.size() == prefix.size() + 2 * piece.digest.size();
  for (std::size_t i = 0; is_valid && i < piece.digest.size(); ++i) {
    char const* const digits = &text[prefix.size() + 2 * i];
    std::uint8_t byte = 0;
    is_valid = std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    piece.digest.at(i) = std::byte{byte};
  }
  if (!is_valid) fail(errc::corrupt_file, "'{}' is not a digest of the form g1", text);
  for (value const& size : described["shape"].items()) {
    if (!size.if_count()) fail(errc::corrupt_file, "its shape is not a list of sizes");
    piece.dims.push_back(size.if_count().value());
  }
  return piece;
}

tensor_header record_tensor(value const& described, bool has_shapes, digest_file& file, std::uint64_t& start) {
  std::optional<dtype> const type = has_shapes ? dtype_named(described["dtype"].text()) : dtype::u8;
  if (!type) fail(errc::corrupt_file, "its dtype '{}' is unknown", described["dtype"].text());
  recorded_piece whole = piece_in(described);
  tensor_header header{described["name"].text(), *type, whole.dims};
  start = file.add_range(
      checked_multiply(divide_up(header.count(), traits_of(*type).block_values), traits_of(*type).block_bytes));
  file.pieces.emplace(start, std::move(whole));
  for (value const& part : described["parts"].items()) {
    recorded_piece piece = piece_in(part);
    std::uint64_t const first = part["first"].if_count().value_or(header.count());
    if (element_count(piece.dims) == 0 || checked_add(first, element_count(piece.dims)) > header.count())
      fail(errc::corrupt_file, "one of its parts lies outside it");
    file.pieces.emplace(start + bytes_of(*type, first), std::move(piece));
  }
  return header;
}

/// The one range that some bytes of a view are made from, if they are made from no more than that.
std::optional<file_range> exact_range_of(tensor const& view, std::uint64_t offset, std::uint64_t bytes) {
  std::vector<file_range> ranges;
  view.where.extents(offset, bytes, ranges);
  return ranges.size() == 1 && ranges[0].end - ranges[0].begin == bytes ? std::optional{ranges[0]} : std::nullopt;
}

}  // namespace

std::optional<checkpoint> read_fingerprint(std::string_view text, std::string const& path) {
  std::string const decoded = decode_text_file(text);
  if (!contains(decoded, "\"fingerprint\"")) return std::nullopt;
  value const report = with_context("not a whole report", [&] { return parse_json(decoded); });
  if (report["op"].text() != "fingerprint") return std::nullopt;
  array const& models = report["models"].items();
  if (models.size() != 1)
    fail(errc::usage, "this fingerprint report is of {}; give that of one", counted(models.size(), "model"));
  array const& described = models[0]["tensors"].items();
  require_room_for_tensor(described.size());

  checkpoint index;
  index.format = file_format::fingerprint;
  bool const has_shapes = described.empty() || !described[0]["dtype"].is_null();
  if (!has_shapes) index.metadata.add(no_shapes_key, "1");
  if (value const& scaling = models[0]["scaling"]; !scaling.is_null()) index.metadata.add(scaling_key, scaling.text());
  auto const file = std::make_shared<digest_file>(path);
  location const all = whole_file(file);
  for (value const& one : described) {
    std::uint64_t start = 0;
    tensor_header header = with_context(formatted("tensor '{}'", one["name"].text()),
                                        [&] { return record_tensor(one, has_shapes, *file, start); });
    index.tensors.push_back({std::move(header), all.after(start)});
  }
  sort_tensors(index);
  std::vector<std::string> const weights = models[0]["unread_weights"].texts();
  for (std::string const& name : models[0]["unread"].texts())
    index.unread.push_back({name, !has_shapes || contains(weights, name)});
  if (models[0]["config"].if_object() != nullptr)
    index.settings.push_back({"", "config.json", models[0]["config"], nullptr});
  return index;
}

bool lacks_shapes(checkpoint const& fingerprint) { return fingerprint.metadata.find(no_shapes_key) != nullptr; }

std::string recorded_scaling(checkpoint const& fingerprint) { return fingerprint.metadata[scaling_key].text(); }

std::vector<recorded_piece> recorded_pieces_at(tensor const& view, std::uint64_t offset) {
  std::uint64_t const unit = traits_of(view.type).block_bytes;
  std::optional<file_range> const first = view.where.data->plain_file() != nullptr
                                              ? file_range{view.where.data->plain_file(), view.where.offset + offset, 0}
                                              : exact_range_of(view, offset, unit);
  auto const* const file = first ? dynamic_cast<digest_file const*>(first->file) : nullptr;
  std::vector<recorded_piece> found;
  if (file == nullptr) return found;
  // A view that reorders values takes all of a row or more for any one of them.
  auto const follows = [&](std::uint64_t skipped, std::uint64_t bytes) {
    std::optional<file_range> const range = exact_range_of(view, offset + skipped, bytes);
    return range && range->begin == first->begin + skipped;
  };
  for (auto [at, end] = file->pieces.equal_range(first->begin); at != end; ++at) {
    std::uint64_t const bytes = bytes_of(view.type, element_count(at->second.dims));
    if (bytes <= view.bytes() - offset && (bytes == 0 || (follows(0, bytes) && follows(bytes - unit, unit))))
      found.push_back(at->second);
  }
  std::ranges::stable_sort(found, std::greater{},
                           [](recorded_piece const& piece) { return element_count(piece.dims); });
  return found;
}

}  // namespace gpudiff
