#include "formats/exact_delta/write.hpp"

#include <algorithm>

#include "core/json.hpp"
#include "formats/exact_delta/codec.hpp"
#include "formats/safetensors/safetensors.hpp"

namespace gpudiff::exact {
namespace {

std::string unpadded_header(object const& metadata, std::uint64_t frame_bytes, std::uint64_t index_bytes,
                            std::uint64_t file_bytes) {
  std::vector<tensor_header> parts{{"frames", dtype::u8, {frame_bytes}}, {"index", dtype::u8, {index_bytes}}};
  if (file_bytes != 0) parts.push_back({"side_files", dtype::u8, {file_bytes}});
  return lay_out_safetensors({parts, metadata, {}}).framing.at(0).bytes;
}

}  // namespace

std::string packed_index(std::span<indexed_tensor const> tensors, object const& tuned_metadata,
                         std::span<indexed_file const> files) {
  auto const describe = [tensors](std::size_t i) {
    auto const& [tuned, base, sizes] = tensors[i];
    bool const is_unchanged = std::ranges::all_of(sizes, [](std::uint32_t size) { return size == 0; });
    return object{{"name", tuned->name},
                  {"dtype", name_of(tuned->type)},
                  {"shape", tuned->dims},
                  {"base", base},
                  {"frames", is_unchanged ? array{} : array(sizes.begin(), sizes.end())}};
  };
  object index{{"metadata", tuned_metadata}, {"tensors", lazy_array{tensors.size(), describe}}};
  array listed;
  for (indexed_file const& file : files) {
    object entry{{"name", file.name}, {"xxh3", file.hash}, {"frame", file.packed.size()}};
    if (!file.readers.is_public()) entry.add("mode", file.readers.mode);
    listed.emplace_back(std::move(entry));
  }
  if (!listed.empty()) index.add("side_files", std::move(listed));
  return pack_text(to_json(index));
}

std::string header(object const& metadata, std::uint64_t frame_bytes, std::uint64_t index_bytes,
                   std::uint64_t file_bytes) {
  std::string bytes = unpadded_header(metadata, frame_bytes, index_bytes, file_bytes);
  bytes.resize(unpadded_header(metadata, 1ULL << 62, 1ULL << 62, file_bytes).size(), ' ');
  std::uint64_t const length = bytes.size() - sizeof length;
  std::memcpy(bytes.data(), &length, sizeof length);
  return bytes;
}

}  // namespace gpudiff::exact
