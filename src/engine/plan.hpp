#pragma once

#include <functional>
#include <vector>

#include "core/ranges.hpp"
#include "core/short_list.hpp"
#include "engine/measure.hpp"
#include "weights/packed_source.hpp"

namespace gpudiff {

/// Tensors with the same number of elements that are read together, and the measures that see them.
struct scan_item {
  short_list<tensor const*> inputs{};
  /// Their owner keeps them in place until the scan ends.
  short_list<measure*> measures{};
  /// The number of the file that it writes to, if any.
  std::uint32_t sink = 0;
  /// What its inputs take in their files. Kept, since several passes over a plan of many small tensors need it.
  std::uint64_t stored_bytes = 0;

  [[nodiscard]] std::uint64_t count() const { return inputs[0]->count(); }

  scan_item& add_input(tensor const& input) {
    inputs.push_back(&input);
    stored_bytes += weights::stored_bytes(input);
    return *this;
  }

  scan_item& add(measure& wanted) {
    measures.push_back(&wanted);
    for (tensor const* input : wanted.inputs()) {
      if (!contains(inputs, input)) add_input(*input);
    }
    return *this;
  }
};

struct scan_plan {
  std::vector<scan_item> items{};
  /// Called when an item's measures are finished, in no order and on several threads at once.
  std::function<void(std::size_t item)> on_finished{};
  /// Items are walked in their order here, since their measures append frames to a file.
  bool is_ordered = false;

  /// Starts an item, to which further measures may be added.
  scan_item& add(measure& first) { return items.emplace_back().add(first); }
};

/// Scans each of some measures as an item of its own.
template <typename Measures>
scan_plan plan_of(Measures& measures) {
  scan_plan plan;
  for (measure& one : measures) plan.add(one);
  return plan;
}

}  // namespace gpudiff
