#include "engine/scan/merge_plans.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "engine/scan/schedule.hpp"

namespace gpudiff {
namespace {

/// Equal for two tensors only if they have the same values.
using tensor_identity = std::tuple<std::uint64_t, hash128, std::uint64_t, dtype>;

tensor_identity identity_of(tensor const& entry) {
  return {entry.where.offset, entry.where.data->identity(), entry.count(), entry.type};
}

std::uint64_t tile_bytes_of(dtype type, scan_item const& item) {
  return bytes_of(type, std::min<std::uint64_t>(item.count(), kernels::tile_elements));
}

/// An item of the merged plan, as it is put together.
struct carrier {
  scan_item reading;
  std::vector<std::size_t> owners;  ///< the waiting plan of each rider
  std::uint64_t input_bytes = 0;    ///< of one tile
  std::uint64_t output_bytes = 0;
  std::uint32_t tables = 0;
};

/// Seats items on carriers.
class seating {
 public:
  explicit seating(std::span<waiting_plan* const> waiting) : waiting_{waiting} {
    // Frames need their order, and an item with one input fits wherever that input is read.
    seat_all([](scan_plan const& plan, scan_item const&) { return plan.frames.has_value(); });
    seat_all([](scan_plan const& plan, scan_item const& item) { return !plan.frames && item.inputs.size() > 1; });
    seat_all([](scan_plan const& plan, scan_item const& item) { return !plan.frames && item.inputs.size() == 1; });
  }

  std::vector<carrier> take() { return std::move(carriers_); }

 private:
  /// Where a tensor was last seated.
  struct seat {
    std::size_t carrier = SIZE_MAX;
    std::uint32_t place = 0;
  };

  template <typename Filter>
  void seat_all(Filter is_its_turn) {
    for (std::size_t owner = 0; owner < waiting_.size(); ++owner) {
      scan_plan const& plan = *waiting_[owner]->plan;
      std::size_t earliest = 0;
      for (std::size_t const index : waiting_[owner]->items) {
        if (!is_its_turn(plan, plan.items[index])) continue;
        std::size_t const taken = seat_item(owner, index, earliest);
        if (plan.frames) earliest = taken + 1;
      }
    }
  }

  std::size_t seat_item(std::size_t owner, std::size_t index, std::size_t earliest) {
    scan_plan const& plan = *waiting_[owner]->plan;
    scan_item const& item = plan.items[index];
    std::vector<seat*> seats;
    seats.reserve(item.inputs.size());
    for (tensor const* input : item.inputs) seats.push_back(&seats_[identity_of(*input)]);
    auto const found = std::find_if(seats.begin(), seats.end(), [&](seat const* other) {
      return other->carrier != SIZE_MAX && other->carrier >= earliest && fits(item, seats, other->carrier);
    });
    std::size_t const number = found != seats.end() ? (*found)->carrier : carriers_.size();
    carrier& chosen = found != seats.end() ? carriers_[number] : carriers_.emplace_back();
    chosen.tables += new_tables(item, *seats[0], number);
    chosen.output_bytes += output_bytes_of(item);
    rider added{&plan, index, {}};
    for (std::size_t i = 0; i < seats.size(); ++i) {
      if (seats[i]->carrier != number) {
        *seats[i] = {number, static_cast<std::uint32_t>(chosen.reading.inputs.size())};
        chosen.reading.inputs.push_back(item.inputs[i]);
        chosen.input_bytes += tile_bytes_of(item.inputs[i]->type, item);
      }
      added.places.push_back(seats[i]->place);
    }
    chosen.reading.riders.push_back(std::move(added));
    chosen.owners.push_back(owner);
    return number;
  }

  /// Each thread holds one tile of all that a carrier reads and writes, and its histograms. That must fit a GPU's
  /// batch.
  [[nodiscard]] bool fits(scan_item const& item, std::span<seat* const> seats, std::size_t number) const {
    constexpr std::size_t most_inputs = 16;
    constexpr std::uint64_t most_input_bytes = 4 << 20;
    constexpr std::uint64_t most_output_bytes = 2 << 20;
    constexpr std::uint32_t most_tables = 16;
    carrier const& chosen = carriers_[number];
    std::size_t inputs = chosen.reading.inputs.size();
    std::uint64_t bytes = chosen.input_bytes;
    for (std::size_t i = 0; i < seats.size(); ++i) {
      if (seats[i]->carrier == number) continue;
      ++inputs;
      bytes += tile_bytes_of(item.inputs[i]->type, item);
    }
    return inputs <= most_inputs && bytes <= most_input_bytes &&
           chosen.output_bytes + output_bytes_of(item) <= most_output_bytes &&
           chosen.tables + new_tables(item, *seats[0], number) <= most_tables;
  }

  static std::uint64_t output_bytes_of(scan_item const& item) {
    return item.output && !item.copies() ? tile_bytes_of(item.output->type, item) : 0;
  }

  /// None if a rider has asked for the same histogram.
  [[nodiscard]] std::uint32_t new_tables(scan_item const& item, seat const& first, std::size_t number) const {
    if (!item.wanted.histogram) return 0;
    std::vector<rider> const& riders = carriers_[number].reading.riders;
    bool const is_repeat = first.carrier == number && !item.wanted.of_difference &&
                           std::any_of(riders.begin(), riders.end(), [&](rider const& other) {
                             scan_item const& theirs = other.plan->items[other.item];
                             return theirs.wanted.histogram && !theirs.wanted.of_difference &&
                                    other.places[0] == first.place && theirs.digits == item.digits;
                           });
    return is_repeat ? 0 : item.digits.tables();
  }

  std::span<waiting_plan* const> waiting_;
  std::map<tensor_identity, seat> seats_;
  std::vector<carrier> carriers_;
};

/// The plans to finish now. Those that share nothing go first, since their jobs' next plans may. Else the smallest
/// does: `stats` takes a wide model a part at a time, and the others then keep step with it.
std::vector<bool> plans_to_finish(std::span<waiting_plan* const> waiting, std::vector<carrier> const& carriers) {
  std::vector<bool> chosen(waiting.size(), true);
  std::vector<std::uint64_t> bytes(waiting.size());
  for (carrier const& one : carriers) {
    bool const is_shared =
        std::adjacent_find(one.owners.begin(), one.owners.end(), std::not_equal_to{}) != one.owners.end();
    for (std::size_t i = 0; i < one.owners.size(); ++i) {
      rider const& asked = one.reading.riders[i];
      bytes[one.owners[i]] += input_bytes_of(asked.plan->items[asked.item]);
      if (is_shared) chosen[one.owners[i]] = false;
    }
  }
  if (std::find(chosen.begin(), chosen.end(), true) != chosen.end()) return chosen;
  // Frames cannot skip an item and come back to it.
  if (std::any_of(waiting.begin(), waiting.end(),
                  [](waiting_plan const* one) { return one->plan->frames.has_value(); }))
    chosen.flip();
  chosen[static_cast<std::size_t>(std::min_element(bytes.begin(), bytes.end()) - bytes.begin())] = true;
  return chosen;
}

void add_shares(carrier const& one, std::vector<plan_share>& shares) {
  std::size_t counted = 0;  // Inputs were seated in the order of the riders that brought them.
  for (std::size_t i = 0; i < one.owners.size(); ++i) {
    rider const& asked = one.reading.riders[i];
    plan_share& share = shares[one.owners[i]];
    share.takes_part = true;
    share.bytes_alone += input_bytes_of(asked.plan->items[asked.item]);
    for (std::uint32_t const place : asked.places) {
      if (place == counted) share.bytes += weights::stored_bytes(*one.reading.inputs[counted++]);
    }
  }
}

}  // namespace

merged_plan merge_plans(std::span<waiting_plan* const> waiting) {
  std::vector<carrier> carriers = seating{waiting}.take();
  std::vector<bool> const is_finished = plans_to_finish(waiting, carriers);
  merged_plan merged{{}, std::vector<plan_share>(waiting.size())};
  for (waiting_plan* const one : waiting) one->items.clear();
  for (carrier& one : carriers) {
    if (std::none_of(one.owners.begin(), one.owners.end(), [&](std::size_t owner) { return is_finished[owner]; })) {
      for (std::size_t i = 0; i < one.owners.size(); ++i)
        waiting[one.owners[i]]->items.push_back(one.reading.riders[i].item);
      continue;
    }
    add_shares(one, merged.shares);
    merged.plan.carries_frames = merged.plan.carries_frames || one.reading.riders[0].plan->frames.has_value();
    merged.plan.items.push_back(std::move(one.reading));
  }
  return merged;
}

}  // namespace gpudiff
