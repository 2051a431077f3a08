#include "audit/audit_input.hpp"

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "weights/values.hpp"

namespace gpudiff::audit {
namespace {

/// Calls `visit(position, value)` until it returns false.
template <typename Visit>
void for_each_value(tensor const& entry, Visit visit) {
  value_reader input{entry, 0, entry.count()};
  std::vector<double> tile;
  for (std::uint64_t position = 0; position < entry.count();) {
    tile.resize(std::min<std::uint64_t>(kernels::tile_elements, entry.count() - position));
    input.read(tile);
    for (double const x : tile) {
      if (!visit(position++, x)) return;
    }
  }
}

}  // namespace

void find_positive_infinities(audit_input& subject) {
  for (std::size_t i = 0; i < subject.weights.size(); ++i) {
    tensor_figures& t = subject.figures.tensors[i];
    if (t.inf == 0 || t.nan != 0) continue;
    std::uint64_t seen = 0;
    for_each_value(*subject.weights[i], [&](std::uint64_t /*position*/, double x) {
      t.has_positive_infinity = std::isinf(x) && x > 0;
      return !t.has_positive_infinity && (seen += std::isinf(x) ? 1 : 0) < t.inf;
    });
  }
}

void find_zero_runs(audit_input const& baseline, audit_input& current, thresholds const& limits) {
  for (std::size_t i = 0; i < current.moves.size(); ++i) {
    tensor_figures const& now = current.figures.tensors[i];
    tensor_figures const* const before = find_figures(&baseline.figures, now.name);
    std::optional<tensor_step>& step = current.moves[i];
    std::uint64_t const stretch =
        limits.zero_stretch_bytes * traits_of(now.type).block_values / traits_of(now.type).block_bytes;
    if (!step || before == nullptr || before->dims != now.dims || now.zeros == now.count() ||
        now.zeros < before->zeros + stretch / 2 || !is_fractional(now.type))
      continue;
    value_reader earlier{*baseline.weights[static_cast<std::size_t>(before - baseline.figures.tensors.data())], 0,
                         now.count()};
    std::vector<double> old;
    std::uint64_t length = 0;
    std::uint64_t fresh = 0;
    for_each_value(*current.weights[i], [&](std::uint64_t position, double x) {
      if (position % kernels::tile_elements == 0) {
        old.resize(std::min<std::uint64_t>(kernels::tile_elements, now.count() - position));
        earlier.read(old);
      }
      length = x == 0 ? length + 1 : 0;
      fresh = x == 0 ? fresh + (old[position % kernels::tile_elements] != 0 ? 1 : 0) : 0;
      if (length > step->zero_run_length && 2 * fresh >= std::min(length, stretch)) {
        step->zero_run_length = length;
        step->zero_run_start = position + 1 - length;
      }
      return true;
    });
  }
}

void locate_culprits(audit_input const& current, finding& found) {
  constexpr std::size_t most = 3;
  tensor const* entry = nullptr;
  for (tensor const* candidate : found.rule == rule::optimizer ? current.optimizer : current.weights)
    entry = candidate->name == found.tensor ? candidate : entry;
  if (entry == nullptr || !found.culprits_beyond) return;
  tensor_figures const* const figures = find_figures(&current.figures, entry->name);
  bool const skips_infinity = found.rule != rule::non_finite ? found.rule != rule::optimizer : figures->nan != 0;
  std::vector<std::string> places;
  for_each_value(*entry, [&](std::uint64_t position, double x) {
    if (std::abs(x) <= *found.culprits_beyond || (skips_infinity && std::isinf(x))) return true;
    places.push_back(shape_text(index_at(entry->dims, position)));
    return places.size() <= most;
  });
  if (places.size() > most) places.back() = "...";
  found.message += "; at " + join(places, ", ");
}

}  // namespace gpudiff::audit
