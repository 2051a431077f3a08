#include "formats/hdf5/read.hpp"

#include <zlib.h>

#include "core/ranges.hpp"
#include "core/text.hpp"
#include "formats/hdf5/listing.hpp"
#include "formats/limits.hpp"
#include "formats/torch/dtypes.hpp"
#include "formats/torch/numpy.hpp"
#include "formats/unread.hpp"
#include "formats/views/rearranged.hpp"
#include "formats/views/spilled.hpp"
#include "formats/views/view.hpp"

namespace gpudiff::hdf5 {
namespace {

constexpr std::uint64_t deflate_filter = 1;
constexpr std::uint64_t shuffle_filter = 2;
constexpr std::uint64_t checksum_filter = 3;

shape counts_in(value const& list) {
  return vector_from(list.items(), [](value const& number) { return number.if_count().value_or(0); });
}

std::string from_hex(std::string const& text) {
  std::string bytes;
  for (std::size_t i = 0; i + 1 < text.size(); i += 2)
    bytes += static_cast<char>(std::stoi(text.substr(i, 2), nullptr, 16));
  return bytes;
}

/// HDF5's Fletcher-32, over big-endian pairs of bytes.
std::uint32_t fletcher_sum(std::string_view bytes) {
  std::uint32_t low = 0;
  std::uint32_t high = 0;
  auto const folded = [](std::uint32_t sum) { return (sum & 0xFFFFU) + (sum >> 16U); };
  for (std::size_t i = 0; i < bytes.size(); i += 2) {
    low = folded(low + static_cast<std::uint8_t>(bytes[i]) * 256U +
                 (i + 1 < bytes.size() ? static_cast<std::uint8_t>(bytes[i + 1]) : 0U));
    high = folded(high + low);
  }
  return high << 16U | low;
}

std::string without_filter(std::uint64_t filter, std::string bytes, std::uint64_t chunk_bytes, std::uint32_t width) {
  constexpr std::size_t sum_bytes = 4;
  if (filter == checksum_filter) {
    std::size_t const size = bytes.size() - std::min(bytes.size(), sum_bytes);
    if (size == 0 || little_at<std::uint32_t>(bytes, size) != fletcher_sum(std::string_view{bytes}.substr(0, size)))
      fail(errc::corrupt_file, "a chunk does not match its checksum");
    bytes.resize(size);
    return bytes;
  }
  if (filter == shuffle_filter) {
    std::string plain = bytes;
    std::size_t const count = bytes.size() / width;
    for (std::size_t byte = 0; byte < width; ++byte) {
      for (std::size_t i = 0; i < count; ++i) plain[i * width + byte] = bytes[byte * count + i];
    }
    return plain;
  }
  constexpr std::uint64_t most_deflate_ratio = 1100;
  std::string plain(std::min(chunk_bytes + sum_bytes, most_deflate_ratio * bytes.size()), '\0');
  uLongf size = plain.size();
  if (uncompress(reinterpret_cast<Bytef*>(plain.data()), &size, reinterpret_cast<Bytef const*>(bytes.data()),
                 bytes.size()) != Z_OK)
    fail(errc::corrupt_file, "a compressed chunk is corrupt");
  plain.resize(size);
  return plain;
}

class dataset_reader {
 public:
  dataset_reader(location file, std::uint64_t size) : file_{std::move(file)}, size_{size} {}

  tensor read(value const& entry) {
    dtype const type = torch::dtype_of_code(entry["type"].text());
    tensor result{{replace_all(entry["name"].text(), "/", "."), type, counts_in(entry["dims"])}, {}};
    std::uint64_t const bytes = byte_size(result.type, result.dims);
    width_ = traits_of(result.type).block_bytes;
    if (!entry["hex"].is_null()) {
      std::string content = from_hex(entry["hex"].text());
      content.resize(bytes);
      result.where = in_memory(std::move(content));
    } else if (auto const offset = entry["offset"].if_count()) {
      result.where = stored_at(*offset, bytes);
    } else {
      result.where =
          bytes == 0 || entry["chunks"].items().empty() ? filled(entry, bytes) : joined_chunks(entry, result.dims);
    }
    if (entry["big_endian"].is_true()) result.where = byte_swapped(result.where, torch::word_bytes(result.type));
    return result;
  }

 private:
  [[nodiscard]] location stored_at(std::uint64_t offset, std::uint64_t bytes) const {
    if (checked_add(offset, bytes) > size_) fail_truncated(size_, offset + bytes, {});
    return file_.after(offset);
  }

  /// What was never written has the dataset's fill value.
  location filled(value const& entry, std::uint64_t bytes) {
    if (unwritten_ = checked_add(unwritten_, bytes); unwritten_ > limits::expanded_bytes)
      fail(errc::unsupported, "its unwritten parts are past the limit of {}", human_bytes(limits::expanded_bytes));
    std::string fill = from_hex(entry["fill"].text());
    fill.resize(width_);
    return view_of({"filled with " + entry["fill"].text(), {{file_, 0}}, access::random},
                   [fill](std::uint64_t offset, std::uint64_t /*bytes*/) {
                     return read_from(offset, [&fill](std::uint64_t at, byte_span out) {
                       for (std::byte& one : out) one = static_cast<std::byte>(fill[at++ % fill.size()]);
                     });
                   });
  }

  /// A filtered chunk is unpacked into TMPDIR when it is first read, since rows cross many chunks.
  location chunk_of(array const& listed, shape const& filters, std::uint64_t chunk_bytes) {
    std::uint64_t const bytes = filters.empty() ? chunk_bytes : listed.at(2).if_count().value_or(0);
    location stored = stored_at(listed.at(1).if_count().value_or(size_), bytes);
    if (filters.empty()) return stored;
    auto const open = [=, width = width_, skipped = listed.at(3).if_count().value_or(0)](std::uint64_t offset,
                                                                                         std::uint64_t /*bytes*/) {
      std::string content = stored.read(0, bytes);
      for (std::size_t i = filters.size(); i-- > 0;) {
        if ((skipped >> i & 1U) == 0) content = without_filter(filters[i], std::move(content), chunk_bytes, width);
      }
      if (content.size() != chunk_bytes)
        fail(errc::corrupt_file, "a chunk has {} bytes, not {}", content.size(), chunk_bytes);
      return read_from(offset, [content = std::move(content)](std::uint64_t at, byte_span out) {
        std::memcpy(out.data(), &content[at], out.size());
      });
    };
    return spilled(view_of({formatted("unfiltered {} {}", shape_text(filters), width_), {{stored, bytes}}}, open),
                   chunk_bytes, spill_);
  }

  location joined_chunks(value const& entry, shape const& dims) {
    shape const chunk = counts_in(entry["chunk"]);
    shape const filters = counts_in(entry["filters"]);
    for (std::uint64_t const filter : filters) {
      if (filter < deflate_filter || filter > checksum_filter)
        fail(errc::unsupported, "it is compressed with HDF5's filter {}; only gzip is read, so repack it with h5repack",
             filter);
    }
    std::uint64_t const chunk_bytes = checked_multiply(byte_size(dtype::u8, chunk), width_);
    if (chunk.size() != dims.size() || chunk_bytes == 0)
      fail(errc::corrupt_file, "its chunks are {}", shape_text(chunk));
    if (chunk_bytes > limits::header_bytes && !filters.empty())
      fail(errc::unsupported, "its compressed chunks are past the limit of {}", human_bytes(limits::header_bytes));
    std::map<shape, array const*> written;
    for (value const& listed : entry["chunks"].items()) written[counts_in(listed.items().at(0))] = &listed.items();
    shape grid = dims;
    for (std::size_t axis = 0; axis < grid.size(); ++axis) grid[axis] = divide_up(dims[axis], chunk[axis]);
    constexpr std::uint64_t most_unwritten_chunks = 1 << 14;
    if (element_count(grid) > written.size() + most_unwritten_chunks)
      fail(errc::unsupported, "over the limit of {} of its chunks were never written",
           with_commas(most_unwritten_chunks));
    std::vector<tensor_box> boxes;
    for (std::uint64_t i = 0; i < element_count(grid); ++i) {
      tensor_box& box = boxes.emplace_back(tensor_box{index_at(grid, i), chunk, {}});
      for (std::size_t axis = 0; axis < grid.size(); ++axis) {
        box.corner[axis] *= chunk[axis];
        box.dims[axis] = std::min(chunk[axis], dims[axis] - box.corner[axis]);
      }
      auto const found = written.find(box.corner);
      // A chunk at the edge is stored whole.
      box.where = found == written.end() ? filled(entry, element_count(box.dims) * width_)
                                         : strided(chunk_of(*found->second, filters, chunk_bytes), width_, box.dims,
                                                   row_major_strides(chunk));
    }
    return assembled(dims, width_, std::move(boxes));
  }

  location file_;
  std::uint64_t size_;
  std::shared_ptr<spill_file> spill_ = std::make_shared<spill_file>();
  std::uint32_t width_ = 0;
  std::uint64_t unwritten_ = 0;
};

}  // namespace

checkpoint read(location const& file, std::uint64_t size) {
  checkpoint index;
  index.format = file_format::hdf5;
  dataset_reader datasets{file, size};
  value const listing = listing_of(file, size);
  for (value const& entry : listing.items()) {
    std::string const name = replace_all(entry["name"].text(), "/", ".");
    if (entry["unread"].is_null()) {
      index.tensors.push_back(with_context(formatted("tensor '{}'", name), [&] { return datasets.read(entry); }));
    } else {
      report_unread(index, file.data->origin(), {{name, !entry["is_text"].is_true()}}, entry["unread"].text());
    }
  }
  sort_tensors(index);
  return index;
}

}  // namespace gpudiff::hdf5
