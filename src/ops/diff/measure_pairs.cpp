#include "ops/diff/measure_pairs.hpp"

#include <algorithm>

#include "core/prefault.hpp"
#include "models/views.hpp"
#include "ops/diff/adapter_checks.hpp"
#include "ops/diff/rounding.hpp"

namespace gpudiff {
namespace {

/// The rows that a grown or shrunk vocabulary shares with its namesake.
std::optional<tensor_pair> shared_rows(tensor_pair const& pair, pairing& aligned) {
  shape const& a = pair.a->dims;
  shape const& b = pair.b->dims;
  if (a.empty() || a.size() != b.size() || !std::equal(a.begin() + 1, a.end(), b.begin() + 1)) return std::nullopt;
  if (a.size() == 1 && (is_blocked(pair.a->type) || is_blocked(pair.b->type))) return std::nullopt;
  return tensor_pair{aligned.keep(first_rows(*pair.a, std::min(a[0], b[0]))),
                     aligned.keep(first_rows(*pair.b, std::min(a[0], b[0])))};
}

class pair_reader {
 public:
  pair_reader(op_context& context, comparison& result, kernels::tolerance allowed, pairing_options const& options)
      : runner_{context.runner()},
        result_{result},
        allowed_{allowed},
        starts_{starts_of_updates(result, options)},
        finders_{part_finder{*result.inputs[0].index}, part_finder{*result.inputs[1].index}},
        looks_inside_{looks_inside(context.task())},
        is_weighted_{std::ranges::any_of(result.inputs, [](model const& input) {
          return input.index->metadata.find("quantize.imatrix.file") != nullptr;
        })} {}

  void read(std::span<compared_pair> pairs, std::span<mismatched_pair> mismatched) {
    scan_plan plan;
    reserve_filled(plan.items, pairs.size());
    std::vector<pair_judge> judges;
    reserve_filled(judges, pairs.size());  // The plan points into it.
    std::deque<merge_judge> merges;
    for (compared_pair& entry : pairs) {
      scan_item& item = judges.emplace_back(entry, allowed_, is_weighted_).add_to(plan);
      if (auto const start = starts_.find(entry.pair.a); start != starts_.end())
        merges.emplace_back(entry, *start->second).add_to(item);
      look_inside(entry.pair, entry.inside, item);
    }
    std::deque<std::pair<mismatched_pair&, difference_measure>> resized;
    for (mismatched_pair& entry : mismatched) {
      if (entry.pair.same_shape() || !entry.pair.is_comparable()) continue;
      if (auto const rows = shared_rows(entry.pair, result_.aligned))
        look_inside(*rows, entry.inside,
                    plan.add(resized.emplace_back(entry, difference_measure{*rows->a, *rows->b, allowed_}).second));
    }
    plan.on_finished = [&](std::size_t item) {
      if (item < judges.size()) judges[item].conclude();
    };
    runner_.scan(plan);
    for (merge_judge const& judge : merges) judge.conclude();
    for (auto const& [entry, rows] : resized) entry.shared_rows = rows.found;
    insides_.clear();
  }

 private:
  void look_inside(tensor_pair const& pair, std::unique_ptr<inside_summary>& summary, scan_item& item) {
    if (!looks_inside_) return;
    tensor_parts const parts = finders_[0].parts_of(*pair.a);
    summary = std::make_unique<inside_summary>(inside_summary{
        parts.kind != part_kind::row ? parts : finders_[1].parts_of({pair.b->name, pair.b->type, pair.a->dims})});
    item.add(insides_.emplace_back(inside_measure(*pair.a, pair.b, *summary, allowed_)));
  }

  engine& runner_;
  comparison& result_;
  kernels::tolerance allowed_;
  std::map<tensor const*, tensor const*> starts_;
  std::array<part_finder, 2> finders_;
  bool looks_inside_;
  bool is_weighted_;
  std::deque<parts_measure> insides_;
};

}  // namespace

void measure_pairs(op_context& context, comparison& result, kernels::tolerance allowed,
                   pairing_options const& options) {
  pair_reader reader{context, result, allowed, options};
  auto const next_group = [&](std::span<compared_pair> pairs) {
    if (pairs.empty()) return pairs;
    tensor_pair const& middle = pairs[pairs.size() / 2].pair;
    engine const& runner = context.runner();
    return pairs.first(
        std::min(pairs.size(), std::max(runner.items_per_scan(*middle.a), runner.items_per_scan(*middle.b))));
  };
  std::span<compared_pair> rest{result.compared};
  std::span<compared_pair> group = next_group(rest);
  if (group.size() != rest.size()) {
    std::uint64_t bytes = 0;
    for (compared_pair const& entry : rest)
      bytes += weights::stored_bytes(*entry.pair.a) + weights::stored_bytes(*entry.pair.b);
    context.runner().expect(bytes);
  }
  for (; group.size() != rest.size(); rest = rest.subspan(group.size()), group = next_group(rest))
    reader.read(group, {});
  bool const aligns = options.depth != pairing_depth::equal_names;
  reader.read(rest, aligns ? std::span{result.mismatched} : std::span<mismatched_pair>{});
}

}  // namespace gpudiff
