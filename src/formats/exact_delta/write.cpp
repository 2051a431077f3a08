#include "formats/exact_delta/write.hpp"

#include <algorithm>
#include <array>

#include "core/json_write.hpp"
#include "formats/exact_delta/codec.hpp"
#include "formats/safetensors/write.hpp"

namespace gpudiff::exact {
namespace {

std::string unpadded_header(object const& metadata, std::uint64_t frame_bytes, std::uint64_t index_bytes) {
  std::array<tensor_header, 2> const parts{{{"frames", dtype::u8, {frame_bytes}}, {"index", dtype::u8, {index_bytes}}}};
  return lay_out_safetensors({parts, metadata, {}}).framing.at(0).bytes;
}

}  // namespace

std::string packed_index(std::span<indexed_tensor const> tensors, object const& tuned_metadata) {
  auto const describe = [tensors](std::size_t i) {
    auto const& [tuned, base, sizes] = tensors[i];
    bool const is_unchanged = std::all_of(sizes.begin(), sizes.end(), [](std::uint32_t size) { return size == 0; });
    return object{{"name", tuned->name},
                  {"dtype", name_of(tuned->type)},
                  {"shape", tuned->dims},
                  {"base", base},
                  {"frames", is_unchanged ? array{} : array(sizes.begin(), sizes.end())}};
  };
  return pack_text(to_json(object{{"metadata", tuned_metadata}, {"tensors", lazy_array{tensors.size(), describe}}}));
}

std::string header(object const& metadata, std::uint64_t frame_bytes, std::uint64_t index_bytes) {
  std::string bytes = unpadded_header(metadata, frame_bytes, index_bytes);
  bytes.resize(unpadded_header(metadata, 1ULL << 62, 1ULL << 62).size(), ' ');
  std::uint64_t const length = bytes.size() - sizeof length;
  std::memcpy(bytes.data(), &length, sizeof length);
  return bytes;
}

}  // namespace gpudiff::exact
