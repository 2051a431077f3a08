#include "formats/safetensors/safetensors.hpp"

#include <algorithm>
#include <numeric>

#include "core/json.hpp"
#include "core/utf8.hpp"

namespace gpudiff {
namespace {

void require_storable(tensor_header const& entry) {
  if (entry.type > dtype::u64) {
    fail(errc::unsupported, "tensor '{}': safetensors has no dtype {}; leave it out with --exclude", entry.name,
         name_of(entry.type));
  }
  if (entry.name == "__metadata__" || !is_utf8(entry.name)) {
    fail(errc::unsupported, "tensor '{}': safetensors cannot hold this name; leave it out with --exclude", entry.name);
  }
}

object as_strings(object const& metadata) {
  std::vector<member> sorted(metadata.begin(), metadata.end());
  std::ranges::sort(sorted, [](member const& a, member const& b) { return a.key < b.key; });
  object strings;
  for (member const& entry : sorted) strings.add(entry.key, plain_text(entry.content));
  return strings;
}

}  // namespace

file_layout lay_out_safetensors(file_contents const& contents) {
  std::span<tensor_header const> const tensors = contents.tensors;
  std::vector<std::size_t> order(tensors.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](std::size_t a, std::size_t b) {
    return tensors[a].type != tensors[b].type ? tensors[a].type > tensors[b].type : tensors[a].name < tensors[b].name;
  });

  file_layout layout;
  layout.offsets.resize(tensors.size());
  std::uint64_t end = 0;
  std::size_t const first = contents.metadata.empty() ? 0 : 1;
  std::string header = to_json(first + order.size(), [&](std::size_t number) -> member {
    if (number < first) return {"__metadata__", as_strings(contents.metadata)};
    tensor_header const& entry = tensors[order[number - first]];
    require_storable(entry);
    std::uint64_t const begin = layout.offsets[order[number - first]] = end;
    end = checked_add(end, byte_size(entry.type, entry.dims));
    return {entry.name,
            object{{"dtype", name_of(entry.type)}, {"shape", entry.dims}, {"data_offsets", array{begin, end}}}};
  });
  header.resize(round_up(header.size(), 8), ' ');

  std::string front;
  append_little<std::uint64_t>(front, header.size());
  front += header;
  for (std::uint64_t& offset : layout.offsets) offset += front.size();
  layout.size = front.size() + end;
  layout.framing.push_back({0, std::move(front)});
  return layout;
}

}  // namespace gpudiff
