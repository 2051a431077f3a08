#include "engine/scan/fold.hpp"

#include <zlib.h>

#include <algorithm>
#include <utility>

#include "engine/measures/digest.hpp"
#include "kernels/common/pair_sums.hpp"

namespace gpudiff {

using kernels::bin_count;
using kernels::kernel;

void running_checksum::add(byte_view more) {
  crc = static_cast<std::uint32_t>(crc32_z(crc, reinterpret_cast<Bytef const*>(more.data()), more.size()));
  bytes += more.size();
}

std::uint32_t running_checksum::after(std::uint32_t before) const {
  return bytes == 0 ? before : static_cast<std::uint32_t>(crc32_combine(before, crc, static_cast<z_off_t>(bytes)));
}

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

class tile_fold::open_item {
 public:
  explicit open_item(scan_item const& item)
      : tiles_{tiles_of(item)},
        keeps_pair_tiles_{item.wanted.pair_tiles},
        counts_ties_{item.filter.kind == kernels::thinning::by_magnitude} {
    total_.inputs.resize(item.inputs.size());
    if (item.wanted.pair_sums) total_.pairs.resize(item.inputs.size() - 1);
    if (!item.wanted.digest) return;
    for (tensor const* input : item.inputs) digests_.push_back(start_tensor_digest(input->type, input->dims));
  }

  /// Returns the item's result to the one caller that completes it.
  scan_result* add(range_result result) {
    std::unique_lock lock{mutex_};
    // Counts need no order, so they are merged outside the lock: the threads on one large tensor must not queue here.
    while (!result.bins.empty() && !total_.bins.empty()) {
      std::vector<bin_count> const others = std::exchange(total_.bins, {});
      lock.unlock();
      merge_bins(result.bins, others);
      lock.lock();
    }
    if (!result.bins.empty()) total_.bins = std::exchange(result.bins, {});
    if (result.span.first_tile != next_tile_) {
      early_.emplace(result.span.first_tile, std::move(result));
      return nullptr;
    }
    fold(result);
    for (; !early_.empty() && early_.begin()->first == next_tile_; early_.erase(early_.begin()))
      fold(early_.begin()->second);
    if (next_tile_ != tiles_) return nullptr;
    for (std::size_t i = 0; i < digests_.size(); ++i) total_.inputs[i].digest = digests_[i].finish();
    return &total_;
  }

 private:
  void fold(range_result& result) {
    for (tile_partial const& tile : result.partials) fold(tile);
    for (std::size_t i = 0; i < result.leaves.size(); ++i) digests_[i % digests_.size()].add(result.leaves[i]);
    if (!result.sorted.empty()) total_.sorted = std::move(result.sorted);
    total_.checksum = result.output_checksum.after(total_.checksum);
    for (std::size_t i = 0; i < result.input_checksums.size(); ++i)
      total_.inputs[i].checksum = result.input_checksums[i].after(total_.inputs[i].checksum);
    next_tile_ = result.span.end_tile;
  }

  void fold(tile_partial const& tile) {
    input_result& input = total_.inputs[tile.input];
    if (tile.kind == kernel::moments) {
      input.values.merge(moments_of_tile(tile.content.moments));
    } else if (tile.kind == kernel::sigmoid_sum) {
      input.sigmoid.sum += tile.content.sigmoid.sum;
      input.sigmoid.nan += tile.content.sigmoid.nan;
    } else if (tile.kind == kernel::pair_sums) {
      kernels::pair_accumulator sum{total_.pairs[tile.input]};
      sum.merge({tile.content.pair});
      total_.pairs[tile.input] = sum.sums;
      if (keeps_pair_tiles_) total_.pair_tiles.push_back(tile.content.pair);
    } else if (tile.kind == kernel::survey && counts_ties_) {
      total_.ties.push_back(tile.content.ties);
    } else if (tile.kind == kernel::survey) {
      for (std::size_t k = 0; k < 3; ++k) total_.survey.sums[k] += tile.content.survey.sums[k];
    } else {
      auto const [loss, spoiled_by] =
          tile.kind == kernel::combine ? tile.content.combine : kernels::combine_partial{tile.content.loss, 0};
      total_.loss.overflowed += loss.overflowed;
      total_.loss.underflowed += loss.underflowed;
      total_.spoiled_by = std::max(total_.spoiled_by, spoiled_by);
    }
  }

  std::mutex mutex_;
  std::uint64_t tiles_;
  bool keeps_pair_tiles_;
  bool counts_ties_;
  std::uint64_t next_tile_ = 0;
  std::map<std::uint64_t, range_result> early_;
  std::vector<hash_stream> digests_;
  scan_result total_;
};

tile_fold::tile_fold(scan_plan const& plan) : plan_{plan} {}
tile_fold::~tile_fold() = default;

void tile_fold::add(range_result result) {
  std::pair const key{result.span.item, result.request};
  request const asked{plan_, result.span.item, result.request};
  scan_item const& item = asked.item();
  bool const is_whole = result.span.first_tile == 0 && result.span.end_tile == tiles_of(item);
  std::shared_ptr<open_item> state;
  if (is_whole) {
    state = std::make_shared<open_item>(item);
  } else {
    std::lock_guard const lock{mutex_};
    std::shared_ptr<open_item>& shared = open_[key];
    if (!shared) shared = std::make_shared<open_item>(item);
    state = shared;
  }
  scan_result* const total = state->add(std::move(result));
  if (total == nullptr) return;
  if (asked.plan().deliver) asked.plan().deliver(asked.index(), *total);
  if (is_whole) return;
  std::lock_guard const lock{mutex_};
  open_.erase(key);
}

}  // namespace gpudiff
