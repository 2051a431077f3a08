#pragma once

#include <map>

#include "engine/plan.hpp"

// Which of a plan's inputs are on a GPU already.
namespace gpudiff {

/// The places of the items that each GPU should take. Those with no input on any go with the first. Empty if none has.
std::map<int, std::vector<std::size_t>> items_by_card(scan_plan const& plan);

/// Some of a plan's items. It reports to the whole plan, which must outlive it.
scan_plan part_of_plan(scan_plan const& whole, std::vector<std::size_t> const& places);

/// Whether this GPU has all inputs, and the host looks at none.
bool stays_on_card(scan_plan const& plan, int card);

}  // namespace gpudiff
