#include "engine/engine.hpp"

#include <algorithm>

namespace gpudiff {

engine::engine(device_set& devices, device_choice choice, unsigned threads, activity& watcher)
    : own_{std::in_place, devices, choice, threads, watcher}, threads_{threads}, watcher_{watcher} {}

engine::engine(shared_reads::member& team, unsigned threads, activity& watcher)
    : team_{&team}, threads_{threads}, watcher_{watcher} {}

engine::~engine() { watcher_.bytes_planned -= bytes_expected_ - std::min(bytes_expected_, bytes_covered()); }

void engine::expect(std::uint64_t bytes) {
  std::uint64_t const total = bytes_covered() + bytes;
  if (total <= bytes_expected_) return;
  watcher_.bytes_planned += total - bytes_expected_;
  bytes_expected_ = total;
}

void engine::scan(scan_plan const& plan) {
  if (plan.items.empty()) return;
  std::uint64_t bytes = 0;
  for (scan_item const& item : plan.items) bytes += item.stored_bytes;
  expect(bytes);
  if (own_) {
    own_->scan(plan, bytes, bytes_expected_ - bytes_covered(), bytes_read_);
  } else {
    team_->scan(plan);
  }
}

std::size_t engine::items_per_scan(tensor const& sample) const {
  constexpr std::size_t few = 2048;
  std::vector<file_range> ranges;
  sample.where.extents(0, sample.bytes(), ranges);
  auto const is_at_hand = [](file_range const& range) {
    return !range.file->is_distant() && range.file->is_cached(range.end - 1);
  };
  return team_ == nullptr && std::ranges::all_of(ranges, is_at_hand) ? few : SIZE_MAX;
}

}  // namespace gpudiff
