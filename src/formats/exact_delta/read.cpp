#include "formats/exact_delta/read.hpp"

#include <algorithm>

#include "core/json.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "formats/exact_delta/codec.hpp"
#include "formats/limits.hpp"
#include "formats/views/view.hpp"

namespace gpudiff::exact {
namespace {

/// `starts` has the offset of each tile's frame, and of their end. `base` may be null.
location decoded_frames(tensor_header const& tuned, location const& base, location const& frames,
                        std::vector<std::uint64_t> starts) {
  constexpr std::size_t tiles_per_input = 32;
  std::uint64_t const total = tuned.bytes();
  std::uint64_t const unit = bytes_of(tuned.type, tile_elements);
  view_recipe recipe{formatted("frames {} {}", name_of(tuned.type), total), {}};
  for (std::uint64_t const start : starts) append_little(recipe.settings, start);
  for (std::size_t first = 0; first < starts.size(); first += tiles_per_input) {
    std::uint64_t const bytes = starts[std::min(first + tiles_per_input, starts.size() - 1)] - starts[first];
    recipe.inputs.push_back({frames.after(starts[first]), bytes, tiles_per_input * unit, bytes, first * unit});
  }
  if (base.data) recipe.inputs.push_back({base, total, unit, unit});
  return view_of(std::move(recipe), [=, type = tuned.type, starts = std::move(starts)](std::uint64_t offset,
                                                                                       std::uint64_t bytes) {
    std::uint64_t const begin = offset - offset % unit;
    std::uint64_t const end = std::min(total, round_up(offset + bytes, unit));
    std::shared_ptr<reader> const input = base.data ? base.open(begin, end - begin) : nullptr;
    return read_in_units(offset, unit, total, [&, input](std::uint64_t number, byte_span tile) {
      if (input) input->read(tile);
      decode_tile(type, frames.read(starts.at(number), starts.at(number + 1) - starts[number]), input != nullptr, tile);
    });
  });
}

tensor open_tensor(value const& entry, checkpoint const& base, tensor const& frames, std::uint64_t& position) {
  std::optional<dtype> const type = dtype_named(entry["dtype"].text());
  if (!type) fail(errc::corrupt_file, "the delta is damaged: unknown dtype");
  tensor tuned{{entry["name"].text(), *type, {}}, {}};
  for (value const& size : entry["shape"].items()) tuned.dims.push_back(size.if_count().value_or(0));
  std::uint64_t const bytes = byte_size(*type, tuned.dims);
  location predictor;
  if (std::string const* name = entry["base"].if_text()) {
    tensor const* const found = base.find(*name);
    if (found == nullptr || !predicts(*found, tuned))
      fail(errc::refused, "this is the wrong base for the delta: it has no {} tensor '{}' of that shape",
           name_of(*type), *name);
    predictor = fitted(*found, bytes);
  }
  std::vector<std::uint64_t> starts{position};
  for (value const& size : entry["frames"].items())
    starts.push_back(position = checked_add(position, size.if_count().value_or(0)));
  bool const is_unchanged = starts.size() == 1 && predictor.data;
  if (position > frames.bytes() || (!is_unchanged && starts.size() - 1 != divide_up(tuned.count(), tile_elements))) {
    fail(errc::corrupt_file, "the delta is damaged: its index does not fit its frames");
  }
  tuned.where = is_unchanged ? predictor : decoded_frames(tuned, predictor, frames.where, std::move(starts));
  return tuned;
}

value index_of_delta(checkpoint const& delta) {
  tensor const* const packed = delta.find("index");
  if (delta.find("frames") == nullptr || packed == nullptr || packed->bytes() > limits::header_bytes)
    fail(errc::corrupt_file, "the delta is damaged: it lacks its frames or its index");
  return parse_json(unpack_text(packed->where.read(0, packed->bytes())));
}

/// A delta must not write outside the output folder, nor its hidden files.
bool is_plain_path(std::string const& name) {
  return !contains(name, '\0') &&
         std::ranges::none_of(split(name, '/'), [](std::string const& part) { return part.empty() || part[0] == '.'; });
}

}  // namespace

std::vector<recorded_file> read_side_files(checkpoint const& delta) {
  value const index = index_of_delta(delta);
  tensor const* const frames = delta.find("side_files");
  std::vector<recorded_file> files;
  std::uint64_t position = 0;
  std::uint64_t unpacked = 0;
  for (value const& entry : index["side_files"].items()) {
    recorded_file& file = files.emplace_back(recorded_file{entry["name"].text(), entry["xxh3"].text(), {}});
    if (file.name.empty() || !is_plain_path(file.name))
      fail(errc::corrupt_file, "the delta is damaged: it names the file '{}'", file.name);
    file.mode = entry["mode"].if_count().value_or(file.mode) & 0777;
    std::uint64_t const bytes = entry["frame"].if_count().value_or(0);
    if (bytes == 0) continue;
    if (frames == nullptr || bytes > std::min(frames->bytes() - position, limits::header_bytes) ||
        unpacked > limits::header_bytes)
      fail(errc::corrupt_file, "the delta is damaged: its index does not fit its side files");
    unpacked += file.content.emplace(unpack_text(frames->where.read(position, bytes))).size();
    position += bytes;
  }
  return files;
}

checkpoint open_tuned(checkpoint const& delta, checkpoint const& base) {
  value const index = index_of_delta(delta);
  tensor const* const frames = delta.find("frames");
  checkpoint tuned;
  tuned.metadata = index["metadata"].members();
  std::uint64_t position = 0;
  for (value const& entry : index["tensors"].items())
    tuned.tensors.push_back(open_tensor(entry, base, *frames, position));
  sort_tensors(tuned);
  return tuned;
}

}  // namespace gpudiff::exact
