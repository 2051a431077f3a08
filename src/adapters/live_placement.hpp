#pragma once

#include "adapters/placement.hpp"
#include "models/loaders/live_model.hpp"

namespace gpudiff::adapters {

/// Where the modules of an adapter go, as far as the base's loader or their exact names say.
struct live_placement {
  /// In stored tensors, and by name in live ones that are converted from those.
  std::map<tensor const*, std::vector<placement>> in_stored;
  std::map<std::string, std::vector<placement>> in_converted;
  /// What the placements point to: the adapter's modules, turned as their layers are, and one for each expert.
  std::deque<module_update> modules;
};

/// Takes the modules that it can place out of `updates`. `live` is the view of `base`, if it has a loader. Throws if a
/// module's shape is not its tensor's.
live_placement place_by_live_names(adapter& updates, checkpoint const& base, live_model const* live);

}  // namespace gpudiff::adapters
