#include "lineage/sketched_model.hpp"

#include <algorithm>
#include <bit>

#include "engine/measures/digest.hpp"
#include "models/precision.hpp"

namespace gpudiff::lineage {
namespace {

bool is_used_by_loader(tensor const& entry) {
  tensor_role const role = role_of(entry);
  return role != tensor_role::bookkeeping && role != tensor_role::optimizer_state && !is_computed_buffer(entry.name);
}

bool is_worth_sketching(tensor const& entry) {
  return entry.is_understood() && is_real(entry.type) && entry.count() != 0 && is_learned(entry);
}

sketched_tensor without_values(tensor const& entry, sketch found) {
  precision const own = precision_of(entry);
  double const rounding =
      own.usual * own.usual * found.squares + own.underflow * own.underflow / 3 * static_cast<double>(entry.count());
  return {tensor{{entry.name, dtype::f32, entry.dims}, {}}, std::string{entry.type_name()},
          is_blocked(entry.type) || entry.is_packed(), rounding, std::move(found)};
}

}  // namespace

void sketch_model(engine& runner, model const& input, sketched_model& result) {
  // 4 MB for a model, unless it has over 16,000 tensors.
  constexpr std::size_t most_sums = 1 << 20;
  std::vector<tensor const*> sketched;
  std::vector<tensor const*> others;
  for (tensor const* entry : input.tensors) (is_worth_sketching(*entry) ? sketched : others).push_back(entry);
  std::size_t const buckets =
      std::clamp<std::size_t>(std::bit_floor(most_sums / (sketched.size() + 1)), 64, kernels::sketch_buckets);
  std::vector<sketch> found = measure_sketches(runner, sketched, buckets, /*digests_packed=*/true);
  digest_collector rest{others};
  scan_plan plan;
  rest.attach(plan.items);
  runner.scan(plan);

  std::vector<named_digest> all;
  auto const add_digest = [&](tensor const& entry, hash128 const& digest) {
    all.push_back({entry.name, digest});
    if (is_used_by_loader(entry)) result.digests.emplace_back(entry.name, digest);
  };
  for (tensor const* entry : others) add_digest(*entry, rest.of(entry));
  std::size_t spoiled = 0;
  for (std::size_t i = 0; i < sketched.size(); ++i) {
    add_digest(*sketched[i], found[i].digest.value());
    spoiled += found[i].has_non_finite ? 1 : 0;
    result.tensors.push_back(without_values(*sketched[i], std::move(found[i])));
  }
  if (spoiled != 0)
    result.warnings.push_back(formatted("{}: NaN or infinity in {}; its distances count those values as zero",
                                        input.path, counted(spoiled, "tensor")));
  if (!input.is_packed()) result.digest = digest_text(model_digest(std::move(all)));
  result.unread_weights = unread_weights_of(*input.index);
}

}  // namespace gpudiff::lineage
