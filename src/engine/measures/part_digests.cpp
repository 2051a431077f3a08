#include "engine/measures/part_digests.hpp"

#include <algorithm>

namespace gpudiff {

void part_digests_measure::add_part(std::uint64_t first, shape const& dims) {
  tensor const& whole = *inputs()[0];
  parts.emplace_back(first, tensor{{whole.name, whole.type, dims}, whole.where.after(bytes_of(whole.type, first))});
}

void part_digests_measure::add_to(scan_plan& plan) {
  plan.items.back().add(*this);
  for (part& one : parts) {
    std::uint64_t const end = one.first + one.values.count();
    if (one.first % kernels::tile_elements == 0 && (end % kernels::tile_elements == 0 || end == inputs()[0]->count())) {
      waiting_.push_back(&one);
    } else {
      plan.add(one.digest);
    }
  }
  std::ranges::reverse(waiting_);
}

void part_digests_measure::fold(tile_result const& tile) {
  for (; !waiting_.empty() && waiting_.back()->first == position_; waiting_.pop_back())
    begun_.push_back(waiting_.back());
  position_ += kernels::tile_elements;
  std::erase_if(begun_, [&](part* one) {
    one->digest.fold(tile);
    bool const has_ended = one->first + one->values.count() <= position_;
    if (has_ended) one->digest.finish();
    return has_ended;
  });
}

}  // namespace gpudiff
