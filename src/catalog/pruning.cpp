#include "catalog/pruning.hpp"

#include "core/text.hpp"

namespace gpudiff {
namespace {

std::string what_is_missing(recognition const& found) {
  std::vector<near_miss> const misses = found.near_misses();
  return misses.empty() ? "" : formatted(" ({} lacks {})", misses[0].name, join_some(misses[0].missing, 2));
}

std::vector<std::string> objections_to(recognition const& found, std::uint64_t unknown_bytes, std::uint64_t all_bytes) {
  if (found.verdict == nullptr) return {"its architecture is unknown" + what_is_missing(found)};
  std::vector<std::string> objections;
  if (found.verdict->is_broken())
    objections.push_back(formatted("it is broken: {}{}", found.verdict->name, what_is_missing(found)));
  for (component_match const& other : std::span{found.components}.subspan(found.components_of_verdict)) {
    if (found.tables->part_of(other.kind->class_name) == "ema" || found.belongs(*other.tensors[0])) continue;
    objections.push_back(formatted("as {} it would lose its {}", found.verdict->name, other.kind->name));
  }
  constexpr std::uint64_t tolerated_percent = 5;
  if (unknown_bytes > all_bytes / 100 * tolerated_percent) {
    objections.push_back(formatted("unknown keys hold {} of its {}, over {}%", human_bytes(unknown_bytes),
                                   human_bytes(all_bytes), tolerated_percent));
  }
  return objections;
}

}  // namespace

pruning plan_pruning(recognition const& found, std::span<tensor const* const> tensors, bool keep_ema) {
  pruning plan;
  std::uint64_t all_bytes = 0;
  std::uint64_t unknown_bytes = 0;
  for (tensor const* entry : tensors) {
    bool const is_ema = is_moving_average(entry->name);
    bool const stays = found.belongs(*entry) || (is_ema ? keep_ema : found.verdict == nullptr);
    (stays ? plan.kept : plan.removed).push_back(entry);
    all_bytes += entry->bytes();
    if (!stays) (is_ema ? plan.ema_bytes : plan.junk_bytes) += entry->bytes();
    if (!stays && found.is_unknown(*entry)) unknown_bytes += entry->bytes();
    if (stays && is_wider_than_half(entry->type) && !is_position_ids(entry->name)) {
      plan.precision_bytes += entry->bytes() - bytes_of(dtype::f16, entry->count());
    }
  }
  plan.objections = objections_to(found, unknown_bytes, all_bytes);
  return plan;
}

}  // namespace gpudiff
