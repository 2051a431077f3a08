#include "remote/range_cache.hpp"

#include <algorithm>
#include <set>
#include <system_error>
#include <utility>

#include "core/shape.hpp"

namespace gpudiff::remote {
namespace {

constexpr unsigned parallel_requests = 32;
/// With all requests under way, this keeps 2 GB/s coming across 60 ms.
constexpr std::uint64_t largest_request = 4 << 20;
/// A request costs as much as this many bytes, so smaller ones are rounded up: most headers then take one.
constexpr std::uint64_t least_read = 16 << 10;
constexpr std::uint64_t least_announced = 1 << 10;

class file_in_cache final : public input_file {
 public:
  file_in_cache(std::shared_ptr<range_cache> cache, object file)
      : cache_{std::move(cache)},
        file_{std::make_shared<object const>(std::move(file))},
        status_{file_->facts.status_at(file_->address)} {}

  [[nodiscard]] std::string const& path() const override { return file_->address; }
  [[nodiscard]] file_status const& status() const override { return status_; }
  void read_parts(std::uint64_t offset, std::span<iovec> parts) const override { cache_->read(file_, offset, parts); }
  /// Every reply was held to the one version.
  void require_unchanged() const override {}
  [[nodiscard]] bool is_distant() const override { return true; }
  [[nodiscard]] bool is_cached(std::uint64_t /*offset*/) const override { return false; }
  void fetch(std::uint64_t offset, std::uint64_t bytes) const override { cache_->expect(file_, offset, bytes); }

 private:
  std::shared_ptr<range_cache> cache_;
  range_cache::shared_object file_;
  file_status status_;
};

/// Copies to the front of `parts`, and takes that much off them.
void scatter(byte_view bytes, std::span<iovec>& parts) {
  while (!bytes.empty()) {
    iovec& part = parts.front();
    std::size_t const count = std::min(bytes.size(), part.iov_len);
    std::copy_n(bytes.begin(), count, static_cast<std::byte*>(part.iov_base));
    bytes = bytes.subspan(count);
    part = {static_cast<std::byte*>(part.iov_base) + count, part.iov_len - count};
    if (part.iov_len == 0) parts = parts.subspan(1);
  }
}

}  // namespace

struct range_cache::extent {
  enum class stage { queued, under_way, arrived };

  shared_object file;
  std::uint64_t begin, end;
  /// A scan said that it would read this, and will say what comes next.
  bool is_announced;
  stage reached = stage::queued;
  std::unique_ptr<std::byte[]> bytes{};
  std::uint64_t capacity = 0;
  std::exception_ptr failure{};
  std::uint64_t bytes_served = 0;
  /// Empty once it has been dropped.
  std::optional<ranking::iterator> rank{};
};

range_cache::~range_cache() {
  held_lock lock{mutex_};
  is_closing_ = true;
  queued_.notify_all();
  lock.unlock();
  threads_.clear();
}

void range_cache::expect(shared_object const& file, std::uint64_t offset, std::uint64_t bytes) {
  std::lock_guard const lock{mutex_};
  cover(file, offset, offset + std::min(bytes, budget_ / 4), offset + least_announced, true);
}

void range_cache::read(shared_object const& file, std::uint64_t offset, std::span<iovec> parts) {
  std::uint64_t end = offset;
  for (iovec const& part : parts) end = checked_add(end, part.iov_len);
  if (end > file->facts.size) fail(errc::corrupt_file, "read past the end of the file");
  held_lock lock{mutex_};
  for (shared_extent const& part : cover(file, offset, end, offset + least_read, false)) {
    std::uint64_t const from = std::max(offset, part->begin);
    std::uint64_t const count = std::min(end, part->end) - from;
    if (std::exchange(part->bytes_served, part->bytes_served + count) == 0 && !part->is_announced) read_on_after(*part);
    if (part->reached == extent::stage::queued) download(*part, lock);
    arrived_.wait(lock, [&] { return part->reached == extent::stage::arrived; });
    if (part->failure) std::rethrow_exception(part->failure);
    lock.unlock();
    scatter({part->bytes.get() + (from - part->begin), count}, parts);
    lock.lock();
    if (part->rank) rank(*part, part->bytes_served >= part->end - part->begin);
  }
}

std::vector<range_cache::shared_extent> range_cache::cover(shared_object const& file, std::uint64_t begin,
                                                           std::uint64_t end, std::uint64_t worthwhile_end,
                                                           bool is_announced) {
  std::vector<shared_extent> found;
  end = std::min(end, file->facts.size);
  for (std::uint64_t at = begin; at < end; at = found.back()->end) {
    // Extents are filed by their ends, so this is the one that holds `at`, or else the next.
    auto const next = extents_.upper_bound({file->identity, at});
    bool const is_of_file = next != extents_.end() && next->first.first == file->identity;
    if (is_of_file && next->second->begin <= at) {
      found.push_back(next->second);
      continue;
    }
    std::uint64_t const gap =
        std::min(is_of_file ? next->second->begin : file->facts.size, std::max(end, worthwhile_end)) - at;
    found.push_back(add(file, at, at + divide_up(gap, divide_up(gap, largest_request)), is_announced));
  }
  return found;
}

range_cache::shared_extent range_cache::add(shared_object const& file, std::uint64_t begin, std::uint64_t end,
                                            bool is_announced) {
  auto part = std::make_shared<extent>(extent{file, begin, end, is_announced});
  std::uint64_t const bytes = end - begin;
  while (bytes_held_ + std::max(bytes, part->capacity) > budget_ && !ranks_.empty()) {
    extent const& first = *ranks_.begin()->second;
    shared_extent const oldest = extents_.at({first.file->identity, first.end});
    drop(*oldest);
    // Memory that is used again costs no page faults.
    if (oldest.use_count() == 1 && !part->bytes && oldest->capacity >= bytes && oldest->capacity / 2 <= bytes) {
      part->bytes = std::move(oldest->bytes);
      part->capacity = oldest->capacity;
    }
  }
  if (!part->bytes) {
    part->bytes = std::make_unique_for_overwrite<std::byte[]>(bytes);
    part->capacity = bytes;
  }
  queue_.push_back(part);
  rank(*part, false);
  extents_.emplace(place{file->identity, end}, part);
  bytes_held_ += part->capacity;
  bytes_ever_held_ += part->capacity;
  try {
    if (threads_.size() < parallel_requests) threads_.emplace_back([this] { serve_queue(); });
  } catch (std::system_error const&) {
    // A reader fetches what nobody else has.
  }
  queued_.notify_one();
  return part;
}

// Half as far ahead as the unbroken run behind: little is wasted on a header, and a long read soon has all requests.
void range_cache::read_on_after(extent const& reached) {
  constexpr std::uint64_t shortest_run = 128 << 10;
  constexpr std::uint64_t largest_gap = 256 << 10;
  constexpr std::size_t recent = 32;
  std::uint64_t const identity = reached.file->identity;
  active_files_.push_back(identity);
  if (active_files_.size() > recent) active_files_.pop_front();
  std::uint64_t const farthest =
      budget_ / 2 / std::max<std::size_t>(2, std::set(active_files_.begin(), active_files_.end()).size());

  std::uint64_t run = 0;
  std::uint64_t start = reached.begin;
  auto before = std::make_reverse_iterator(extents_.upper_bound({identity, start}));
  for (int steps = 0; steps < 256 && before != extents_.rend() && before->first.first == identity &&
                      before->second->end + largest_gap >= start && run < 2 * farthest;
       ++steps, ++before) {
    run += std::min(before->second->bytes_served, before->second->end - before->second->begin);
    start = before->second->begin;
  }
  if (run < shortest_run) return;
  std::uint64_t const ahead = std::min(run / 2, farthest);
  cover(reached.file, reached.end, reached.end + ahead, reached.end + ahead + std::min(ahead / 2, largest_request),
        false);
}

// What has been read goes first. What has not is kept while twice the budget passes, and then nobody will read it.
void range_cache::rank(extent& part, bool is_used_up) {
  auto const placed = ranks_.emplace(bytes_ever_held_ + (is_used_up ? 0 : 2 * budget_), &part);
  if (part.rank) ranks_.erase(*part.rank);
  part.rank = placed;
}

void range_cache::drop(extent& part) {
  if (!part.rank) return;
  ranks_.erase(*std::exchange(part.rank, std::nullopt));
  bytes_held_ -= part.capacity;
  extents_.erase({part.file->identity, part.end});
}

void range_cache::download(extent& part, held_lock& lock) {
  part.reached = extent::stage::under_way;
  lock.unlock();
  try {
    part.file->read(part.begin, {part.bytes.get(), part.end - part.begin});
  } catch (std::exception const&) {
    part.failure = std::current_exception();
  }
  lock.lock();
  part.reached = extent::stage::arrived;
  // Those who wait for it hear of the failure. A later reader tries for itself.
  if (part.failure) drop(part);
  arrived_.notify_all();
}

void range_cache::serve_queue() {
  held_lock lock{mutex_};
  for (;;) {
    queued_.wait(lock, [&] { return is_closing_ || !queue_.empty(); });
    if (is_closing_) return;
    shared_extent const part = queue_.front().lock();
    queue_.pop_front();
    if (part && part->reached == extent::stage::queued) download(*part, lock);
  }
}

std::shared_ptr<input_file const> cached_file(std::shared_ptr<range_cache> cache, object file) {
  return std::make_shared<file_in_cache const>(std::move(cache), std::move(file));
}

}  // namespace gpudiff::remote
