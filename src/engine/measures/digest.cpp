#include "engine/measures/digest.hpp"

#include <algorithm>
#include <utility>

namespace gpudiff {
namespace {

void add_number(hash_stream& stream, std::uint64_t number) { stream.add(std::as_bytes(std::span{&number, 1})); }

void add_text(hash_stream& stream, std::string_view text) {
  add_number(stream, text.size());
  stream.add(bytes_in(text));
}

}  // namespace

hash_stream start_tensor_digest(dtype type, shape const& dims) {
  hash_stream stream;
  add_text(stream, name_of(type));
  add_number(stream, dims.size());
  for (std::uint64_t const size : dims) add_number(stream, size);
  return stream;
}

hash128 model_digest(std::vector<named_digest> tensors) {
  std::sort(tensors.begin(), tensors.end(),
            [](named_digest const& a, named_digest const& b) { return a.name < b.name; });
  hash_stream stream;
  for (named_digest const& entry : tensors) {
    add_text(stream, entry.name);
    stream.add(entry.digest);
  }
  return stream.finish();
}

digest_collector::digest_collector(std::vector<tensor const*> wanted) : wanted_{std::move(wanted)} {
  for (tensor const* entry : wanted_) slots_[entry];
}

void digest_collector::attach(std::vector<scan_item>& items) {
  for (scan_item& item : items) {
    for (tensor const* input : item.inputs) {
      if (auto const found = slots_.find(input); found != slots_.end())
        item.wanted.digest = found->second.is_read = true;
    }
  }
  for (tensor const* entry : wanted_) {
    if (!std::exchange(slots_[entry].is_read, true)) items.push_back({.inputs = {entry}, .wanted = {.digest = true}});
  }
}

void digest_collector::take(scan_item const& item, scan_result const& found) {
  std::lock_guard const lock{mutex_};
  for (std::size_t i = 0; i < item.inputs.size(); ++i) {
    if (auto const place = slots_.find(item.inputs[i]); place != slots_.end())
      place->second.digest = found.inputs[i].digest;
  }
}

std::string digest_collector::model_digest_text(std::span<tensor const* const> tensors) const {
  std::vector<named_digest> digests;
  for (tensor const* entry : tensors) digests.push_back({entry->name, of(entry)});
  return digest_text(model_digest(std::move(digests)));
}

std::string digest_text(hash128 const& digest) { return "g1:" + to_hex(digest); }

}  // namespace gpudiff
