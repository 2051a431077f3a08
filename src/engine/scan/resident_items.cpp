#include "engine/scan/resident_items.hpp"

#include <algorithm>

namespace gpudiff {

std::map<int, std::vector<std::size_t>> items_by_card(scan_plan const& plan) {
  auto const card_of = [](scan_item const& item) {
    for (tensor const* input : item.inputs) {
      if (memory_view const* const view = input->where.data->resident()) return view->card;
    }
    return memory_view::on_host;
  };
  auto const first =
      std::ranges::find_if(plan.items, [&](auto const& item) { return card_of(item) != memory_view::on_host; });
  std::map<int, std::vector<std::size_t>> found;
  for (std::size_t i = 0; first != plan.items.end() && i < plan.items.size(); ++i) {
    int const own = card_of(plan.items[i]);
    found[own == memory_view::on_host || plan.is_ordered ? card_of(*first) : own].push_back(i);
  }
  return found;
}

scan_plan part_of_plan(scan_plan const& whole, std::vector<std::size_t> const& places) {
  scan_plan part{vector_from(places, [&](std::size_t place) { return whole.items[place]; }), {}, whole.is_ordered};
  if (whole.on_finished) part.on_finished = [&whole, places](std::size_t item) { whole.on_finished(places[item]); };
  return part;
}

bool stays_on_card(scan_plan const& plan, int card) {
  auto const is_there = [&](tensor const* input) {
    memory_view const* const view = input->where.data->resident();
    return input->count() == 0 || (view != nullptr && view->card == card);
  };
  auto const is_on_host = [](measure const* one) {
    tile_request const asked = one->request();
    return asked.needs_bytes || asked.host_kernel != nullptr;
  };
  return std::ranges::all_of(plan.items, [&](scan_item const& item) {
    return std::ranges::all_of(item.inputs, is_there) && std::ranges::none_of(item.measures, is_on_host);
  });
}

}  // namespace gpudiff
