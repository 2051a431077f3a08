#include "engine/scan/schedule.hpp"

#include <algorithm>
#include <numeric>
#include <unordered_map>

namespace gpudiff {
namespace {

/// By the first input's place in its source, so that a cold disk reads forward and neighbours share a system call.
void sort_by_position(std::vector<scan_item> const& items, std::vector<std::size_t>& order) {
  std::unordered_map<source const*, std::size_t> rank_of_source;
  auto const positions = vector_from(items, [&](scan_item const& item) {
    location const& where = item.inputs[0]->where;
    return std::pair{rank_of_source.try_emplace(where.data.get(), rank_of_source.size()).first->second, where.offset};
  });
  std::ranges::stable_sort(order, [&](std::size_t a, std::size_t b) { return positions[a] < positions[b]; });
}

bool is_sequential(scan_item const& item) {
  return std::ranges::any_of(item.inputs,
                             [](tensor const* input) { return input->where.data->pattern() == access::sequential; });
}

}  // namespace

byte_range range_of_tiles(tensor const& input, std::uint64_t first_tile, std::uint64_t end_tile) {
  std::uint64_t const offset = bytes_of(input.type, first_tile * kernels::tile_elements);
  return {offset, bytes_of(input.type, std::min(input.count(), end_tile * kernels::tile_elements)) - offset};
}

std::uint64_t tiles_of(scan_item const& item) { return divide_up(item.count(), kernels::tile_elements); }

bool has_distant_input(std::span<scan_item const> items) {
  std::vector<file_range> ranges;
  for (scan_item const& item : items) {
    ranges.clear();
    for (tensor const* input : item.inputs) input->where.extents(0, 1, ranges);
    if (std::ranges::any_of(ranges, &input_file::is_distant, &file_range::file)) return true;
  }
  return false;
}

schedule::schedule(scan_plan const& plan, std::uint64_t chunk_bytes) : plan_{plan}, chunk_bytes_{chunk_bytes} {
  constexpr std::size_t most_streams = 4;
  std::vector<std::size_t> order(plan.items.size());
  std::iota(order.begin(), order.end(), 0);
  auto const sink_of = [&](std::size_t i) { return plan.is_ordered ? 0 : plan.items[i].sink; };
  if (!plan.is_ordered) sort_by_position(plan.items, order);
  // Each stream ends one file before it starts the next, so that few are open.
  if (!std::ranges::is_sorted(order, {}, sink_of)) std::ranges::stable_sort(order, {}, sink_of);
  streams_.resize(most_streams);
  for (std::size_t const i : order) streams_[sink_of(i) % most_streams].items.push_back(i);
  std::erase_if(streams_, [](stream const& one) { return one.items.empty(); });
}

std::optional<chunk> schedule::next() {
  std::lock_guard const lock{mutex_};
  if (abandoned_ || streams_.empty()) return std::nullopt;
  chunk dealt{.number = chunks_dealt_++, .ranges = {}};
  auto const from = streams_.begin() + static_cast<std::ptrdiff_t>(dealt.number % streams_.size());
  fill(dealt, *from);
  if (from->position == from->items.size()) streams_.erase(from);
  dealt.is_last = streams_.empty();
  return dealt;
}

void schedule::fill(chunk& dealt, stream& from) const {
  constexpr std::uint64_t least_tile_cost = 2048;  // A tiny tensor costs more than its bytes.
  for (std::uint64_t room = chunk_bytes_; from.position < from.items.size();) {
    scan_item const& item = plan_.items[from.items[from.position]];
    std::uint64_t const tiles = tiles_of(item);
    std::uint64_t const tile_cost = std::max(least_tile_cost, item.stored_bytes / std::max<std::uint64_t>(tiles, 1));
    if (room < tile_cost && !dealt.ranges.empty()) break;
    // One thread takes all of a sequential source, in ranges that keep the unfolded results small.
    bool const sequential = is_sequential(item);
    std::uint64_t const step = std::max<std::uint64_t>(1, (sequential ? chunk_bytes_ : room) / tile_cost);
    do {
      std::uint64_t const end = std::min(tiles, from.next_tile + step);
      dealt.ranges.push_back({from.items[from.position], from.next_tile, end});
      room -= std::min(room, std::max<std::uint64_t>(1, end - from.next_tile) * tile_cost);
      from.next_tile = end;
    } while (sequential && from.next_tile < tiles);
    if (from.next_tile < tiles) break;
    ++from.position;
    from.next_tile = 0;
  }
}

void schedule::abandon() {
  std::lock_guard const lock{mutex_};
  abandoned_ = true;
  turn_ended_.notify_all();
}

bool schedule::wait_for_turn(std::size_t number) {
  std::unique_lock lock{mutex_};
  turn_ended_.wait(lock, [&] { return abandoned_ || turn_ == number; });
  return !abandoned_;
}

void schedule::end_turn() {
  std::lock_guard const lock{mutex_};
  ++turn_;
  turn_ended_.notify_all();
}

}  // namespace gpudiff
