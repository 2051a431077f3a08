#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <thread>

#include "remote/object.hpp"

namespace gpudiff::remote {

/// Holds ranges of remote files in a fixed amount of memory, and fetches several at once: those that a scan announces,
/// and those that follow a run of reads. Thread-safe.
class range_cache {
 public:
  using shared_object = std::shared_ptr<object const>;

  static constexpr std::uint64_t usual_budget = 256 << 20;
  explicit range_cache(std::uint64_t budget = usual_budget) : budget_{budget} {}
  ~range_cache();

  void read(shared_object const& file, std::uint64_t offset, std::span<iovec> parts);
  /// Starts to fetch a range, and returns at once.
  void expect(shared_object const& file, std::uint64_t offset, std::uint64_t bytes);

 private:
  /// One request's worth of a file.
  struct extent;
  using shared_extent = std::shared_ptr<extent>;
  using ranking = std::multimap<std::uint64_t, extent*>;
  /// A file's identity, and where an extent ends.
  using place = std::pair<std::uint64_t, std::uint64_t>;
  using held_lock = std::unique_lock<std::mutex>;

  /// Makes extents for whatever of a range has none, and returns all that overlap it. One that is made reaches on to
  /// `worthwhile_end` if it can.
  std::vector<shared_extent> cover(shared_object const& file, std::uint64_t begin, std::uint64_t end,
                                   std::uint64_t worthwhile_end, bool is_announced);
  shared_extent add(shared_object const& file, std::uint64_t begin, std::uint64_t end, bool is_announced);
  void read_on_after(extent const& reached);
  void rank(extent& part, bool is_used_up);
  void drop(extent& part);

  void download(extent& part, held_lock& lock);
  void serve_queue();

  std::uint64_t budget_;
  std::mutex mutex_;
  std::condition_variable queued_, arrived_;
  std::map<place, shared_extent> extents_;
  /// The first is the next to be dropped.
  ranking ranks_;
  std::uint64_t bytes_held_ = 0;
  std::uint64_t bytes_ever_held_ = 0;
  /// The files in which reads lately came to a new extent.
  std::deque<std::uint64_t> active_files_;
  std::deque<std::weak_ptr<extent>> queue_;
  bool is_closing_ = false;
  std::vector<std::jthread> threads_;
};

/// A file whose reads go through a cache.
std::shared_ptr<input_file const> cached_file(std::shared_ptr<range_cache> cache, object file);

}  // namespace gpudiff::remote
