#include "lineage/descent.hpp"

#include <algorithm>

#include "models/names.hpp"

namespace gpudiff::lineage {
namespace {

/// The same whatever the names, and whether or not a tied weight is stored twice.
hash128 digest_of_contents(sketched_model const& model) {
  std::vector<hash128> digests = vector_from(model.digests, [](auto const& entry) { return entry.second; });
  std::ranges::sort(digests);
  digests.erase(std::unique(digests.begin(), digests.end()), digests.end());
  hash_stream stream;
  stream.add(std::as_bytes(std::span{digests}));
  stream.add(bytes_in(model.settings));
  return stream.finish();
}

std::set<std::pair<std::string, hash128>> by_plain_names(sketched_model const& model) {
  std::set<std::pair<std::string, hash128>> found;
  for (auto const& [name, digest] : model.digests) found.emplace(plain_name(name), digest);
  return found;
}

/// Two models with swapped layers have the same digests too, and so has one in which a layer is repeated.
bool is_arranged_alike(sketched_model const& a, sketched_model const& b) {
  if (a.digests == b.digests) return true;
  auto const ours = by_plain_names(a);
  auto const theirs = by_plain_names(b);
  std::map<hash128, std::ptrdiff_t> surplus;
  for (auto const& [name, digest] : ours) ++surplus[digest];
  for (auto const& entry : theirs) {
    --surplus[entry.second];
    auto const namesake = ours.lower_bound({entry.first, {}});
    if (namesake != ours.end() && namesake->first == entry.first && !ours.contains(entry)) return false;
  }
  // Ties repeat a few tensors, such as the embedding and the head's bias. A layer has more.
  constexpr std::ptrdiff_t most_tied = 2;
  return std::ranges::count_if(surplus, [](auto const& entry) { return entry.second != 0; }) <= most_tied;
}

}  // namespace

std::vector<std::size_t> first_duplicates(std::span<sketched_model const> models) {
  std::vector<std::size_t> firsts;
  std::map<hash128, std::vector<std::size_t>> holders;
  for (sketched_model const& model : models) {
    firsts.push_back(firsts.size());
    if (!model.unread_weights.empty()) continue;
    std::vector<std::size_t>& earlier = holders[digest_of_contents(model)];
    auto const same = std::ranges::find_if(earlier, [&](std::size_t i) { return is_arranged_alike(models[i], model); });
    if (same != earlier.end()) {
      firsts.back() = *same;
    } else {
      earlier.push_back(firsts.back());
    }
  }
  return firsts;
}

}  // namespace gpudiff::lineage
