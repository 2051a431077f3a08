#include "models/model.hpp"

#include "core/ranges.hpp"
#include "formats/open.hpp"

namespace gpudiff {

std::vector<notice> model::show(view wanted) {
  index = wanted == view::decoded ? decoded.index : stored;
  tensors = all_tensors(*index);
  std::vector<notice> found = stored->notices;
  if (wanted == view::stored) return found;
  for (notice const& one : decoded.notices) {
    if (one.kind == notice_kind::undecodable) fail(errc::corrupt_file, "{}", one.message());
    found.push_back(one);
  }
  return found;
}

std::uint64_t model::parameters() const {
  std::uint64_t total = 0;
  for (tensor const* entry : tensors) total += role_of(*entry) == tensor_role::optimizer_state ? 0 : entry->count();
  return total;
}

std::uint64_t model::bytes() const {
  std::uint64_t total = 0;
  for (tensor const* entry : tensors) total += entry->bytes();
  return total;
}

model open_model(std::string const& path, open_options const& options) {
  auto const stored = std::make_shared<checkpoint const>(open_checkpoint(path, options));
  bool const has_values = stored->format != file_format::fingerprint;
  return {path, stored, stored, has_values ? decode_weights(stored, path) : decoded_model{stored, {}},
          all_tensors(*stored)};
}

std::vector<tensor const*> all_tensors(checkpoint const& index) {
  return vector_from(index.tensors, [&](tensor const& entry) { return &entry; });
}

std::vector<std::string> names_of(std::span<tensor const* const> tensors) {
  return vector_from(tensors, &tensor::name);
}

}  // namespace gpudiff
