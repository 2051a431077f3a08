#include "engine/scan/read_ahead.hpp"

#include <algorithm>
#include <functional>
#include <system_error>

namespace gpudiff {
namespace {

/// Each has one large request under way.
constexpr unsigned fetching_threads = 4;
/// Fetched pages count against a job's memory limit until they are read.
constexpr std::uint64_t least_window_bytes = 128 << 20;

/// What some tiles are read from.
void add_extents(scan_plan const& plan, tile_range const& span, std::vector<file_range>& out) {
  for (tensor const* input : plan.items[span.item].inputs) {
    byte_range const own = range_of_tiles(*input, span.first_tile, span.end_tile);
    input->where.extents(own.offset, own.bytes, out);
  }
}

/// What is worth fetching for a chunk. Neighbours are joined.
std::vector<file_range> ranges_of(scan_plan const& plan, chunk const& part) {
  constexpr std::uint64_t largest_gap = 64 << 10;
  // A few rows of a huge transposed matrix lie all over it, and fetching that would push out what is needed sooner.
  constexpr std::uint64_t largest_range = 64 << 20;
  std::vector<file_range> ranges;
  for (tile_range const& span : part.ranges) add_extents(plan, span, ranges);
  std::erase_if(ranges, [](file_range const& range) { return range.end - range.begin > largest_range; });
  std::ranges::sort(ranges, [](file_range const& a, file_range const& b) {
    return a.file != b.file ? std::less<>{}(a.file, b.file) : a.begin < b.begin;
  });
  std::vector<file_range> joined;
  for (file_range const& range : ranges) {
    if (joined.empty() || joined.back().file != range.file || joined.back().end + largest_gap < range.begin)
      joined.push_back(range);
    joined.back().end = std::max(joined.back().end, range.end);
  }
  return joined;
}

/// Judged by the last byte of each input, which the kernel's own read-ahead reaches last.
bool is_cached(scan_plan const& plan, tile_range const& span) {
  std::vector<file_range> ranges;
  add_extents(plan, span, ranges);
  return std::ranges::all_of(ranges, [](file_range const& range) { return range.file->is_cached(range.end - 1); });
}

}  // namespace

read_ahead::read_ahead(scan_plan const& plan, std::uint64_t chunk_bytes, unsigned workers)
    : plan_{plan},
      chunk_bytes_{chunk_bytes},
      window_chunks_{std::max<std::size_t>(least_window_bytes / chunk_bytes, std::size_t{2} * workers)} {}

read_ahead::~read_ahead() {
  std::unique_lock lock{mutex_};
  if (chunks_) chunks_->abandon();
  advanced_.notify_all();
  lock.unlock();
  threads_.clear();
}

void read_ahead::keep_ahead_of(chunk const& taken) {
  {
    std::lock_guard const lock{mutex_};
    chunks_taken_ = std::max(chunks_taken_, taken.number + 1);
    advanced_.notify_all();
  }
  if (!started_ && !taken.is_last && !is_cached(plan_, taken.ranges.back())) start();
  if (!has_distant_input({&plan_.items[taken.ranges[0].item], 1})) return;
  // The first chunks are taken before anybody has fetched them.
  for (file_range const& range : ranges_of(plan_, taken)) {
    if (range.file->is_distant()) range.file->fetch(range.begin, range.end - range.begin);
  }
}

void read_ahead::start() {
  if (started_.exchange(true)) return;
  chunks_.emplace(plan_, chunk_bytes_);
  try {
    while (threads_.size() < fetching_threads) threads_.emplace_back([this] { fetch_chunks(); });
  } catch (std::system_error const&) {
    // The workers read what nobody fetches.
  }
}

void read_ahead::fetch_chunks() {
  try {
    while (std::optional<chunk> const wanted = chunks_->next()) {
      if (!wait_until_near(*wanted)) continue;
      for (file_range const& range : ranges_of(plan_, *wanted)) {
        if (!chunks_->is_abandoned() && !(range.file->is_cached(range.begin) && range.file->is_cached(range.end - 1)))
          range.file->fetch(range.begin, range.end - range.begin);
      }
    }
  } catch (std::bad_alloc const&) {
    // Likewise.
  }
}

bool read_ahead::wait_until_near(chunk const& wanted) {
  std::unique_lock lock{mutex_};
  advanced_.wait(lock, [&] { return chunks_->is_abandoned() || wanted.number < chunks_taken_ + window_chunks_; });
  return wanted.number >= chunks_taken_;
}

}  // namespace gpudiff
