#include "lineage/descent.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "lineage/weighted_sum.hpp"

namespace gpudiff::lineage {
namespace {

constexpr double least_weight = 0.02;

class merge_finder {
 public:
  explicit merge_finder(relations const& table) : table_{table} {}

  /// Whether the sum is near enough to be the model. If so, with as few parents as that allows.
  [[nodiscard]] std::optional<merged_model> among(std::size_t child, std::vector<std::size_t> candidates) const {
    // Distances fit one geometry only if they cover the same tensors.
    std::erase(candidates, child);
    auto const values_of = [&](std::size_t other) { return table_.of(child, other).values; };
    auto const rank_of = [&](std::size_t other) {
      relation const& found = table_.of(child, other);
      return std::tuple{found.are_related && !found.is_subset, found.values};
    };
    if (candidates.size() < 2) return std::nullopt;
    std::size_t const fullest = std::ranges::max(candidates, {}, rank_of);
    std::uint64_t const values = values_of(fullest);
    if (!table_.of(child, fullest).are_related) return std::nullopt;
    std::erase_if(candidates, [&](std::size_t other) {
      return values_of(other) != values || (other != fullest && table_.of(fullest, other).values != values);
    });
    merged_model const found = without_idle_parents(nearest_average_among(table_, child, candidates));
    return covers_one_set(found) && is_exact(found) ? std::optional{found} : std::nullopt;
  }

  /// What `gpudiff merge` recorded, if two of its inputs are here.
  [[nodiscard]] std::optional<merged_model> from_record(std::size_t child,
                                                        std::map<std::string, std::size_t> const& holders) const {
    value const& record = table_.model(child).source->recorded.merge;
    array inputs = record["models"].items();
    if (!record["base"].is_null()) inputs.push_back(record["base"]);
    std::vector<std::size_t> parents;
    for (value const& input : inputs) {
      auto const found = holders.find(input["digest"].text());
      if (found != holders.end() && found->second != child && !contains(parents, found->second))
        parents.push_back(found->second);
    }
    if (parents.size() < 2) return std::nullopt;
    merged_model found = nearest_sum_of(table_, child, parents);
    found.recorded_method = record["method"].text().empty() ? "gpudiff" : record["method"].text();
    if (!covers_one_set(found)) {
      for (parent& one : found.parents) one.weight = std::numeric_limits<double>::quiet_NaN();
    }
    return found;
  }

 private:
  [[nodiscard]] double rounding_of(std::size_t model) const {
    double squares = 0;
    for (sketched_tensor const* one : table_.model(model).tensors) {
      // F32 has none by the table, but a sum and its sketch are each rounded once.
      squares += (std::isnan(one->rounding) ? 0 : one->rounding) + 0x1p-46 * one->found.squares;
    }
    return std::sqrt(squares);
  }

  [[nodiscard]] bool covers_one_set(merged_model const& sum) const {
    std::uint64_t const values = table_.of(sum.model, sum.parents[0].model).values;
    return values != 0 && std::ranges::all_of(sum.parents, [&](parent const& one) {
             return table_.of(sum.model, one.model).values == values &&
                    std::ranges::all_of(sum.parents, [&](parent const& other) {
                      return one.model == other.model || table_.of(one.model, other.model).values == values;
                    });
           });
  }

  [[nodiscard]] bool is_exact(merged_model const& sum) const {
    double nearest = HUGE_VAL;
    double by_chance = 0;  // What is left of a base once its independent children are averaged.
    for (parent const& one : sum.parents) {
      nearest = std::min(nearest, table_.squares(sum.model, one.model));
      by_chance += one.weight * one.weight * table_.squares(sum.model, one.model);
    }
    return sum.parents.size() > 1 && sum.parents.back().weight > least_weight && sum.residual <= by_chance / 4 &&
           sum.residual <= nearest / 4 &&
           std::sqrt(sum.residual) <= 0.05 * std::sqrt(nearest) + 1.25 * rounding_of(sum.model);
  }

  [[nodiscard]] merged_model without_idle_parents(merged_model sum) const {
    double const rounding = 1.25 * rounding_of(sum.model);
    for (std::size_t i = sum.parents.size(); i-- > 0 && sum.parents.size() > 2;) {
      std::vector<std::size_t> fewer = vector_from(sum.parents, &parent::model);
      fewer.erase(fewer.begin() + static_cast<std::ptrdiff_t>(i));
      merged_model tried = nearest_sum_of(table_, sum.model, fewer);
      if (sum.parents[i].weight > least_weight && !(tried.residual <= rounding * rounding && is_exact(tried))) continue;
      sum = std::move(tried);
      i = sum.parents.size();
    }
    return sum;
  }

  relations const& table_;
};

/// A short training from a merge leaves a model near the same sum, but further from it than the merge is.
bool is_trained_from(relations const& table, merged_model const& child, merged_model const& merge) {
  return child.model != merge.model && merge.residual < 0.5 * child.residual &&
         table.squares(child.model, merge.model) <= 1.5 * child.residual;
}

}  // namespace

std::vector<merged_model> find_merges(relations const& table, std::vector<std::size_t> const& models,
                                      std::map<std::string, std::size_t> const& model_with_digest) {
  merge_finder const finder{table};
  std::vector<merged_model> merges;
  // A point between two merges is a sum of those too, so each is explained by models that are no sums, if it can be.
  std::vector<std::size_t> settled;
  std::vector<std::size_t> sums;
  for (std::size_t const model : models) {
    if (auto recorded = finder.from_record(model, model_with_digest)) {
      merges.push_back(std::move(*recorded));
      continue;
    }
    // A run's saves may lie on a line.
    bool const is_sum = !table.model(model).source->recorded.step && finder.among(model, models);
    (is_sum ? sums : settled).push_back(model);
  }
  for (int round = 0; round < 2; ++round) {
    std::erase_if(sums, [&](std::size_t model) {
      std::optional<merged_model> found = finder.among(model, settled);
      if (found) merges.push_back(std::move(*found));
      return found.has_value();
    });
    append(settled, vector_from(merges, &merged_model::model));
  }
  std::vector<merged_model> const all = merges;
  std::erase_if(merges, [&](merged_model const& child) {
    return std::ranges::any_of(all, [&](merged_model const& merge) { return is_trained_from(table, child, merge); });
  });
  std::ranges::sort(merges, {}, &merged_model::model);
  return merges;
}

}  // namespace gpudiff::lineage
