#include "engine/scan/fold.hpp"

#include <utility>

namespace gpudiff {
namespace {

void fold_results(scan_item const& item, std::span<tile_result const> results) {
  for (std::size_t i = 0; i < results.size(); ++i) item.measures[i % item.measures.size()]->fold(results[i]);
}

}  // namespace

void tile_fold::add(tile_range const& span, std::vector<tile_result>& results) {
  scan_item const& item = plan_.items[span.item];
  if (span.first_tile == 0 && span.end_tile == tiles_of(item)) {
    fold_results(item, results);
    results.clear();
  } else if (!add_part(span, results)) {
    return;
  }
  for (measure* const one : item.measures) one->finish();
  if (plan_.on_finished) plan_.on_finished(span.item);
}

bool tile_fold::add_part(tile_range const& span, std::vector<tile_result>& results) {
  std::unique_lock all{mutex_};
  std::shared_ptr<open_item>& slot = open_[span.item];
  std::shared_ptr<open_item> const open = slot ? slot : slot = std::make_shared<open_item>();
  all.unlock();

  std::lock_guard const own{open->mutex};
  open->waiting.try_emplace(span.first_tile, span.end_tile, std::exchange(results, {}));
  while (auto const next = open->waiting.extract(open->next_tile)) {
    fold_results(plan_.items[span.item], next.mapped().second);
    open->next_tile = next.mapped().first;
  }
  if (open->next_tile != tiles_of(plan_.items[span.item])) return false;
  all.lock();
  open_.erase(span.item);
  return true;
}

}  // namespace gpudiff
