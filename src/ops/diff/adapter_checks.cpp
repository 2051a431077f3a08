#include "ops/diff/adapter_checks.hpp"

#include <cmath>

#include "models/views.hpp"
#include "ops/adapters/adapter_ops.hpp"
#include "ops/diff/precision.hpp"
#include "ops/framework/writing.hpp"

namespace gpudiff {
namespace {

/// `effect` is from the base to what was expected, and `moved` from the base to what was found.
std::optional<std::string> flaw_in_merge(compared_pair const& entry, tensor const& start,
                                         kernels::pair_partial const& effect, kernels::pair_partial const& moved) {
  double const error = entry.found.l2();
  double const size = std::sqrt(effect.sum_dd);
  tensor const exact{{{}, dtype::f32, {}}, {}};
  // It may have been rounded to the base's dtype on its way.
  double const usual =
      std::fmax(expected_error({entry.pair.b, &exact}), is_coded(start) ? 0 : expected_error({&start, &exact}));
  if (size > 0) {
    // How much of the update lies in what moved, and how far the rest of the error could have shifted that figure.
    double const share = (moved.sum_dd + effect.sum_dd - error * error) / (2 * effect.sum_dd);
    double const rest = std::sqrt(std::max(0.0, error * error - std::pow(share - 1, 2) * effect.sum_dd));
    if (!(std::abs(share - 1) <= 0.02 + 4 * rest / size / std::sqrt(static_cast<double>(effect.changed))))
      return moved.changed == 0 ? "it is the base's: the update is missing"
                                : formatted("it has {:.3g} times the update", share);
  }
  if (error <= 3 * std::fmax(usual, 0x1p-23) * std::sqrt(entry.found.sums.sum_aa) + 0.02 * size) return std::nullopt;
  return formatted("it has the update, and a further rel_l2 of {:.3g} that {} does not explain", entry.found.rel_l2(),
                   entry.pair.b->type_name());
}

object figures_of(difference const& found) { return {{"rel_l2", found.rel_l2()}, {"cosine", found.cosine()}}; }

}  // namespace

void expect_merge(op_context& context, comparison& result) {
  job const& task = context.task();
  expected_merge& expected = *(result.expected = std::make_shared<expected_merge>());
  expected.base = result.inputs[0];
  expected.adapter = context.open_option("adapter");
  std::optional<adapters::adapter> updates = adapter_in(context, expected.adapter);
  if (!updates)
    fail(errc::refused, "{}: this is no adapter; a delta can be applied, and the result compared",
         expected.adapter.path);
  expected.tokenizer = tokenizer_of_adapter(context, expected.adapter, *updates);
  baked_model const& baked =
      expected.baked.emplace(context, expected.base, expected.adapter.path, std::move(*updates), task.amount("scale"));
  auto const index = std::make_shared<checkpoint>(*expected.base.index);
  index->tensors.clear();
  dtype const merged_type = type_for_decoded(*result.inputs[1].index);
  for (baked_tensor const& entry : baked.tensors()) {
    // In the base's own dtype much of a small update is rightly lost, so the same rounding is expected.
    bool const is_rounded = entry.result != entry.original && entry.original != nullptr && !is_coded(*entry.original) &&
                            entry.original->type == merged_type;
    index->tensors.push_back(is_rounded ? converted(*entry.result, merged_type) : *entry.result);
    if (entry.start != nullptr) expected.starts.emplace(entry.start->name, entry.start);
  }
  result.inputs[0].index = index;
  result.inputs[0].tensors = context.select(*index);
}

std::map<tensor const*, tensor const*> starts_of_updates(comparison const& result, pairing_options const& options) {
  if (!result.expected) return {};
  expected_merge& expected = *result.expected;
  model const& merged = result.inputs[0];
  auto const index = std::make_shared<checkpoint>(*merged.index);
  for (tensor& entry : index->tensors) {
    if (auto const start = expected.starts.find(entry.name); start != expected.starts.end())
      entry.where = converted(*start->second, entry.type).where;
  }
  expected.unchanged = {merged.path, index, index, {index}, {}};
  for (tensor const* entry : merged.tensors) expected.unchanged.tensors.push_back(index->find(entry->name));
  expected.unchanged_pairs = pair_models(expected.unchanged, result.inputs[1], options);
  std::map<tensor const*, tensor const*> starts;
  for (std::size_t i = 0; i < result.aligned.pairs.size(); ++i) {
    tensor const* const updated = result.aligned.pairs[i].a;
    tensor const* const start = expected.unchanged_pairs.pairs.at(i).a;
    if (identity_of(*updated) == identity_of(*start)) continue;
    starts[updated] = updated == merged.index->find(updated->name) ? expected.starts.at(updated->name) : start;
  }
  return starts;
}

void merge_judge::conclude() const {
  if (entry_.judged == closeness::equal || entry_.found.sums.non_finite != 0) return;
  // What was found in a quantized tensor's rows and steps holds with or without an adapter.
  entry_.excess = flaw_in_merge(entry_, *moved_.inputs()[0], effect_.found.sums, moved_.found.sums)
                      .value_or(has_quantized_side(entry_.pair) ? entry_.excess : "");
  entry_.judged = entry_.excess.empty() ? closeness::rounded : closeness::apart;
}

void compare_modules(op_context& context, comparison& result) {
  if (result.by_digests) {
    std::array const scalings{whole_scaling_of(result.inputs[0]), whole_scaling_of(result.inputs[1])};
    result.has_unlike_scalings = !scalings[0].empty() && !scalings[1].empty() && scalings[0] != scalings[1];
    return;
  }
  std::optional<adapters::adapter> const a = adapter_in(context, result.inputs[0]);
  std::optional<adapters::adapter> const b = a ? adapter_in(context, result.inputs[1]) : std::nullopt;
  if (!a || !b) return;
  // Equal tensors say nothing of two adapters while the scale of one is unknown.
  bool const has_one_config = a->lacks_its_config != b->lacks_its_config;
  for (auto const& [side, input] : {std::pair{&*a, &result.inputs[0]}, {&*b, &result.inputs[1]}}) {
    if (side->has_unreadable_settings || (has_one_config && side->lacks_its_config))
      require_usable(context, *side, input->path);
  }
  try {
    a->require_self_contained(result.inputs[0].path);
    b->require_self_contained(result.inputs[1].path);
    result.modules = adapters::compare_adapters(context.runner(), *a, *b, !context.task().flag("structure_only"));
  } catch (error const& cause) {
    if (cause.code() != errc::refused && cause.code() != errc::unsupported) throw;
    context.warn(formatted("{}; so the adapters were compared only as tensors", cause.what()));
    auto const scaling = [](model const& input) { return scaling_of(*input.index, input.tensors); };
    result.has_unlike_scalings = scaling(result.inputs[0]) != scaling(result.inputs[1]);
  }
}

void present_modules(comparison const& result, report& shown) {
  if (!result.modules) return;
  array described;
  std::vector<array> rows;
  for (adapters::module_difference const& one : result.modules->modules) {
    object entry{{"name", one.name}, {"rank_a", one.rank_a}, {"rank_b", one.rank_b}};
    for (auto const& [key, figure] : figures_of(one.found)) entry.add(key, figure);
    described.emplace_back(std::move(entry));
    rows.push_back({one.name, one.rank_a, one.rank_b, one.found.rel_l2(), one.found.cosine()});
  }
  shown.data.add("modules", std::move(described));
  shown.data.add("modules_total", result.structure_only ? value{} : value{figures_of(result.modules->total)});
  std::ranges::stable_sort(rows, [](array const& a, array const& b) {
    return a[3].if_number().value_or(HUGE_VAL) > b[3].if_number().value_or(HUGE_VAL);
  });
  using enum cell_style;
  shown.tables.insert(
      shown.tables.begin(),
      table_of_rows("Modules, as scaled products",
                    {{"module"}, {"rank in A", count}, {"rank in B", count}, {"rel_l2", real}, {"cosine", real}},
                    std::move(rows)));
  if (result.modules->has_whole_tensors)
    shown.notes.emplace_back("The modules leave out whole tensors, which are compared below.");
}

}  // namespace gpudiff
