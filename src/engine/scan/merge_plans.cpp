#include "engine/scan/merge_plans.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "engine/scan/schedule.hpp"
#include "weights/packed_source.hpp"

namespace gpudiff {
namespace {

std::uint64_t tile_bytes_of(dtype type, scan_item const& item) {
  return bytes_of(type, std::min<std::uint64_t>(item.count(), kernels::tile_elements));
}

struct grouped_item {
  std::size_t owner;  ///< its waiting plan
  std::size_t item;
  /// Of the inputs that it was the first in its group to ask for.
  std::uint64_t new_bytes = 0;
};

/// What one tile takes of a batch.
struct batch_share {
  std::size_t inputs = 0;
  std::uint64_t input_bytes = 0;
  std::uint64_t output_bytes = 0;
  std::uint32_t tables = 0;
  std::vector<std::pair<tensor_identity, kernels::digit_query>> histograms{};
};

/// An item of the merged plan, as it is put together.
struct read_group {
  scan_item merged;
  std::vector<grouped_item> items;
  batch_share share;
};

/// Groups the items that have a tensor in common, so that it is read once for all of them.
class read_grouper {
 public:
  explicit read_grouper(std::span<waiting_plan* const> waiting) : waiting_{waiting} {
    // Ordered plans must keep their order, and an item with one input fits wherever that input is read.
    add_all([](scan_plan const& plan, scan_item const&) { return plan.is_ordered; });
    add_all([](scan_plan const& plan, scan_item const& item) { return !plan.is_ordered && item.inputs.size() > 1; });
    add_all([](scan_plan const& plan, scan_item const& item) { return !plan.is_ordered && item.inputs.size() == 1; });
  }

  std::vector<read_group> take() { return std::move(groups_); }

 private:
  template <typename Filter>
  void add_all(Filter is_its_turn) {
    for (std::size_t owner = 0; owner < waiting_.size(); ++owner) {
      scan_plan const& plan = *waiting_[owner]->plan;
      std::size_t earliest = 0;
      for (std::size_t const index : waiting_[owner]->items) {
        if (!is_its_turn(plan, plan.items[index])) continue;
        std::size_t const group = add({owner, index}, plan.items[index], earliest);
        if (plan.is_ordered) earliest = group + 1;
      }
    }
  }

  /// Returns the number of the group that takes it.
  std::size_t add(grouped_item added, scan_item const& item, std::size_t earliest) {
    std::vector<std::size_t*> homes;
    homes.reserve(item.inputs.size());
    for (tensor const* input : item.inputs)
      homes.push_back(&latest_group_.try_emplace(identity_of(*input), SIZE_MAX).first->second);
    auto const found = std::ranges::find_if(homes, [&](std::size_t const* home) {
      return *home != SIZE_MAX && *home >= earliest && fits_a_batch(share_with(item, homes, *home));
    });
    std::size_t const number = found != homes.end() ? **found : groups_.size();
    read_group& group = found != homes.end() ? groups_[number] : groups_.emplace_back();
    group.share = share_with(item, homes, number);
    for (std::size_t i = 0; i < homes.size(); ++i) {
      if (std::exchange(*homes[i], number) == number) continue;
      group.merged.add_input(*item.inputs[i]);
      added.new_bytes += weights::stored_bytes(*item.inputs[i]);
    }
    for (measure* const one : item.measures) group.merged.measures.push_back(one);
    group.merged.sink = std::max(group.merged.sink, item.sink);
    group.items.push_back(added);
    return number;
  }

  /// What a group would take with this item in it.
  [[nodiscard]] batch_share share_with(scan_item const& item, std::span<std::size_t* const> homes,
                                       std::size_t number) const {
    batch_share share = groups_[number].share;
    for (std::size_t i = 0; i < homes.size(); ++i) {
      if (*homes[i] == number) continue;
      ++share.inputs;
      share.input_bytes += tile_bytes_of(item.inputs[i]->type, item);
    }
    for (measure const* one : item.measures) {
      std::optional<kernels::segment> const work = one->request().kernel;
      if (work && has_output(work->kind)) share.output_bytes += tile_bytes_of(work->out.type, item);
      if (!work || work->kind != kernels::kernel::histogram) continue;
      std::pair const counts{identity_of(*one->inputs()[0]), work->digits};
      if (!work->of_difference && contains(share.histograms, counts)) continue;
      share.tables += work->digits.tables();
      if (!work->of_difference) share.histograms.push_back(counts);
    }
    return share;
  }

  /// Each thread holds one tile of all that a group reads and writes, and its histograms. That must fit a GPU's batch.
  static bool fits_a_batch(batch_share const& share) {
    return share.inputs <= 16 && share.input_bytes <= 4 << 20 && share.output_bytes <= 2 << 20 && share.tables <= 16;
  }

  std::span<waiting_plan* const> waiting_;
  std::map<tensor_identity, std::size_t> latest_group_;
  std::vector<read_group> groups_;
};

/// The plans to finish now. Those that share nothing go first, since their jobs' next plans may. Else the smallest
/// does: `stats` takes a wide model a part at a time, and the others then keep step with it.
std::vector<bool> plans_to_finish(std::span<waiting_plan* const> waiting, std::vector<read_group> const& groups) {
  std::vector<bool> chosen(waiting.size(), true);
  std::vector<std::uint64_t> bytes(waiting.size());
  for (read_group const& group : groups) {
    bool const is_shared =
        std::ranges::adjacent_find(group.items, std::not_equal_to{}, &grouped_item::owner) != group.items.end();
    for (grouped_item const& one : group.items) {
      bytes[one.owner] += waiting[one.owner]->plan->items[one.item].stored_bytes;
      if (is_shared) chosen[one.owner] = false;
    }
  }
  if (contains(chosen, true)) return chosen;
  // An ordered plan cannot skip an item and come back to it.
  if (std::ranges::any_of(waiting, [](waiting_plan const* one) { return one->plan->is_ordered; })) chosen.flip();
  chosen[static_cast<std::size_t>(std::min_element(bytes.begin(), bytes.end()) - bytes.begin())] = true;
  return chosen;
}

}  // namespace

merged_plan merge_plans(std::span<waiting_plan* const> waiting) {
  std::vector<read_group> groups = read_grouper{waiting}.take();
  std::vector<bool> const is_finished = plans_to_finish(waiting, groups);
  merged_plan merged{{}, std::vector<plan_share>(waiting.size())};
  std::vector<std::vector<grouped_item>> members;
  for (waiting_plan* const one : waiting) one->items.clear();
  for (read_group& group : groups) {
    if (std::ranges::none_of(group.items, [&](grouped_item const& one) { return is_finished[one.owner]; })) {
      for (grouped_item const& one : group.items) waiting[one.owner]->items.push_back(one.item);
      continue;
    }
    for (auto const& [owner, item, new_bytes] : group.items) {
      plan_share& share = merged.shares[owner];
      share = {share.bytes_alone + waiting[owner]->plan->items[item].stored_bytes, share.bytes + new_bytes, true};
      merged.plan.is_ordered = merged.plan.is_ordered || waiting[owner]->plan->is_ordered;
    }
    merged.plan.items.push_back(std::move(group.merged));
    members.push_back(std::move(group.items));
  }
  merged.plan.on_finished = [waiting, members = std::move(members)](std::size_t number) {
    for (grouped_item const& one : members[number]) {
      if (auto const& notify = waiting[one.owner]->plan->on_finished) notify(one.item);
    }
  };
  return merged;
}

}  // namespace gpudiff
