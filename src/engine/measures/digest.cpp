#include "engine/measures/digest.hpp"

#include <algorithm>
#include <unordered_set>

namespace gpudiff {
namespace {

void add_number(hash_stream& stream, std::uint64_t number) { stream.add(std::as_bytes(std::span{&number, 1})); }

void add_text(hash_stream& stream, std::string_view text) {
  add_number(stream, text.size());
  stream.add(bytes_in(text));
}

}  // namespace

hash_stream& digest_measure::stream() {
  if (stream_) return *stream_;
  hash_stream& started = stream_.emplace();
  add_text(started, name_of(inputs()[0]->type));
  add_number(started, inputs()[0]->dims.size());
  for (std::uint64_t const size : inputs()[0]->dims) add_number(started, size);
  return started;
}

void digest_measure::finish() {
  found = stream().finish();
  stream_.reset();
}

hash128 model_digest(std::vector<named_digest> tensors) {
  std::ranges::sort(tensors, [](named_digest const& a, named_digest const& b) { return a.name < b.name; });
  hash_stream stream;
  for (named_digest const& entry : tensors) {
    add_text(stream, entry.name);
    stream.add(entry.digest);
  }
  return stream.finish();
}

digest_collector::digest_collector(std::vector<tensor const*> wanted) : wanted_{std::move(wanted)} {
  for (tensor const* entry : wanted_) digests_.try_emplace(entry, *entry);
}

void digest_collector::attach(std::vector<scan_item>& items) {
  std::unordered_set<tensor const*> unread{wanted_.begin(), wanted_.end()};
  for (scan_item& item : items) {
    for (tensor const* input : item.inputs) {
      if (unread.erase(input) != 0) item.measures.push_back(&digests_.at(input));
    }
  }
  for (tensor const* entry : wanted_) {
    if (unread.erase(entry) != 0) items.emplace_back().add(digests_.at(entry));
  }
}

std::string digest_collector::model_digest_text(std::span<tensor const* const> tensors) const {
  std::vector<named_digest> digests;
  for (tensor const* entry : tensors) digests.push_back({entry->name, of(entry)});
  return digest_text(model_digest(std::move(digests)));
}

std::string digest_text(hash128 const& digest) { return "g1:" + to_hex(digest); }

}  // namespace gpudiff
