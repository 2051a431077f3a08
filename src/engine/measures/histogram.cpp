#include "engine/measures/histogram.hpp"

#include <algorithm>
#include <utility>

namespace gpudiff {

using kernels::bin_count;

void merge_bins(std::vector<bin_count>& bins, std::span<bin_count const> more) {
  if (bins.empty() || more.empty()) {
    bins.insert(bins.end(), more.begin(), more.end());
    return;
  }
  std::vector<bin_count> merged(bins.size() + more.size());
  std::size_t i = 0;
  std::size_t j = 0;
  std::size_t size = 0;
  // Without branches, which would be mispredicted half of the time.
  while (i < bins.size() && j < more.size()) {
    std::uint64_t const take_mine = bins[i].bin <= more[j].bin ? 1 : 0;
    std::uint64_t const take_theirs = more[j].bin <= bins[i].bin ? 1 : 0;
    merged[size++] = {std::min(bins[i].bin, more[j].bin), bins[i].count * take_mine + more[j].count * take_theirs};
    i += take_mine;
    j += take_theirs;
  }
  for (; i < bins.size(); ++i) merged[size++] = bins[i];
  for (; j < more.size(); ++j) merged[size++] = more[j];
  merged.resize(size);
  bins = std::move(merged);
}

// Counts need no order, so they are merged outside the lock: the threads on one large tensor must not queue here.
void histogram_measure::take(finished_tile const& tile, tile_result& /*result*/) {
  if (tile.bins.empty()) return;
  std::vector<bin_count> own{tile.bins.begin(), tile.bins.end()};
  std::unique_lock lock{mutex_};
  while (!found.empty()) {
    std::vector<bin_count> const others = std::exchange(found, {});
    lock.unlock();
    merge_bins(own, others);
    lock.lock();
  }
  found = std::move(own);
}

}  // namespace gpudiff
