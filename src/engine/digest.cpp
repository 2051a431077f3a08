#include "engine/digest.hpp"

#include <algorithm>

namespace gpudiff {
namespace {

void add_number(kernels::hash_stream& stream, std::uint64_t number) {
  stream.add(std::as_bytes(std::span{&number, 1}));
}

void add_text(kernels::hash_stream& stream, std::string_view text) {
  add_number(stream, text.size());
  stream.add(bytes_in(text));
}

}  // namespace

kernels::hash_stream start_tensor_digest(dtype type, shape const& dims) {
  kernels::hash_stream stream;
  add_text(stream, name_of(type));
  add_number(stream, dims.size());
  for (std::uint64_t const size : dims) add_number(stream, size);
  return stream;
}

kernels::hash128 model_digest(std::vector<named_digest> tensors) {
  std::sort(tensors.begin(), tensors.end(),
            [](named_digest const& a, named_digest const& b) { return a.name < b.name; });
  kernels::hash_stream stream;
  for (named_digest const& entry : tensors) {
    add_text(stream, entry.name);
    stream.add(entry.digest);
  }
  return stream.finish();
}

std::string digest_text(kernels::hash128 const& digest) { return "g1:" + kernels::to_hex(digest); }

}  // namespace gpudiff
