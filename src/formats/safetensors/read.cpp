#include "formats/safetensors/safetensors.hpp"

#include <utility>

#include "formats/limits.hpp"
#include "formats/safetensors/header.hpp"

namespace gpudiff {
namespace {

constexpr std::uint64_t length_bytes = 8;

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

}  // namespace

checkpoint read_safetensors(location const& file, std::uint64_t size) {
  std::string const header = read_header(file, size);
  location const data = file.after(length_bytes + header.size());
  std::optional<checked_index> plain = index_of_plain_header(header, data);
  checked_index found = plain ? std::move(*plain) : index_of_any_header(header, data);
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
