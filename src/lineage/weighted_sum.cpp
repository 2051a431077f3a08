#include "lineage/weighted_sum.hpp"

#include <algorithm>
#include <cmath>

#include "adapters/factorise.hpp"

namespace gpudiff::lineage {
namespace {

/// The inner product of A - origin and B - origin.
double product_about(relations const& table, std::size_t origin, std::size_t a, std::size_t b) {
  return (table.squares(origin, a) + table.squares(origin, b) - table.squares(a, b)) / 2;
}

}  // namespace

merged_model nearest_sum_of(relations const& table, std::size_t child, std::vector<std::size_t> const& parents) {
  // The normal equations, with the first parent as the origin.
  std::size_t const origin = parents[0];
  std::span<std::size_t const> const others = std::span{parents}.subspan(1);
  std::vector<double> products;
  std::vector<double> targets;
  for (std::size_t const a : others) {
    for (std::size_t const b : others) products.push_back(product_about(table, origin, a, b));
    targets.push_back(product_about(table, origin, a, child));
  }
  std::vector<double> const weights = adapters::solve_symmetric(products, targets);
  merged_model found{child, {{origin, 1}}, table.squares(origin, child)};
  for (std::size_t i = 0; i < others.size(); ++i) {
    found.parents.push_back({others[i], weights[i]});
    found.parents[0].weight -= weights[i];
    found.residual -= weights[i] * targets[i];
  }
  found.residual = std::abs(found.residual);
  std::ranges::stable_sort(found.parents, std::greater{}, &parent::weight);
  return found;
}

// Wolfe's method for the nearest point of a hull, but that a parent whose weight turns negative just leaves.
merged_model nearest_average_among(relations const& table, std::size_t child, std::span<std::size_t const> candidates) {
  constexpr std::size_t most_parents = 8;
  constexpr int most_steps = 24;
  auto const distance_of = [&](std::size_t other) { return table.squares(child, other); };
  merged_model best = nearest_sum_of(table, child, {std::ranges::min(candidates, {}, distance_of)});
  for (int step = 0; step < most_steps && best.parents.size() < most_parents; ++step) {
    auto const slope_of = [&](std::size_t other) {
      double product = 0;
      for (parent const& one : best.parents) product += one.weight * product_about(table, child, one.model, other);
      return product;
    };
    std::vector<std::size_t> chosen = vector_from(best.parents, &parent::model);
    std::size_t const next = std::ranges::min(candidates, {}, slope_of);
    if (contains(chosen, next) || slope_of(next) >= best.residual) break;
    chosen.push_back(next);
    merged_model tried = nearest_sum_of(table, child, chosen);
    while (tried.parents.back().weight < 0) {
      std::erase(chosen, tried.parents.back().model);
      tried = nearest_sum_of(table, child, chosen);
    }
    if (!(tried.residual < best.residual)) break;
    best = std::move(tried);
  }
  return best;
}

}  // namespace gpudiff::lineage
