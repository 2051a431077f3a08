#include "lineage/relations.hpp"

#include <algorithm>
#include <cmath>

#include "core/parallel.hpp"

namespace gpudiff::lineage {
namespace {

bool have_equal_tensors(indexed_model const& a, indexed_model const& b) {
  return a.keys == b.keys && a.matrices == b.matrices;
}

/// The models of a group have the same names for the same tensors, so one search for partners serves them all.
std::vector<std::vector<std::size_t>> group_models(std::vector<indexed_model> const& models) {
  std::vector<std::vector<std::size_t>> groups;
  for (std::size_t i = 0; i < models.size(); ++i) {
    auto const group = std::ranges::find_if(groups, [&](std::vector<std::size_t> const& members) {
      indexed_model const& first = models[members[0]];
      return have_equal_tensors(first, models[i]) && std::ranges::all_of(first.matrices, [&](std::uint32_t place) {
               return is_near(first.at(place), models[i].at(place), false);
             });
    });
    (group != groups.end() ? *group : groups.emplace_back()).push_back(i);
  }
  return groups;
}

relation measure_relation(indexed_model const& a, indexed_model const& b, tensor_links const& links) {
  constexpr double subset_penalty = 1.5;  // A model with all the layers is the likelier parent.
  relation found{.is_subset = links.is_subset};
  std::array<double, 3> shown{};
  std::size_t near = 0;
  std::size_t matrices = 0;
  double cost = 0;
  for (tensor_link const& link : links.links) {
    sketch const& ours = a.at(link.a).found;
    sketch const& theirs = b.at(link.b).found;
    double const squares = squared_distance(ours, theirs, link.is_transposed);
    if (!std::isfinite(squares)) continue;
    if (link.is_of_diff) shown = {shown[0] + squares, shown[1] + ours.squares, shown[2] + theirs.squares};
    if (!link.is_of_descent) continue;
    found.squares += squares;
    found.values += a.values[link.a];
    if (!a.is_matrix[link.a] || !b.is_matrix[link.b]) continue;
    ++matrices;
    near += is_near(squares, ours, theirs) ? 1 : 0;
    cost += std::sqrt(2 * squares / (ours.squares + theirs.squares));
  }
  found.distance = static_cast<float>(std::sqrt(shown[0]));
  found.norms = {static_cast<float>(std::sqrt(shown[1])), static_cast<float>(std::sqrt(shown[2]))};
  found.are_related = near != 0 && 2 * near >= std::min(a.matrices.size(), b.matrices.size());
  if (found.are_related)
    found.cost = static_cast<float>((links.is_subset ? subset_penalty : 1) * cost / static_cast<double>(matrices));
  return found;
}

}  // namespace

relations::relations(std::vector<sketched_model const*> const& models, unsigned threads, activity const& watcher)
    : models_{index_models(models)}, rows_(models.size()) {
  std::vector<std::vector<std::size_t>> const groups = group_models(models_);
  parallel_for(size(), threads, [&](std::size_t a) {
    watcher.throw_if_stopped();
    fill_row(a, groups);
  });
}

void relations::fill_row(std::size_t a, std::span<std::vector<std::size_t> const> groups) {
  rows_[a].resize(size() - a - 1);
  for (std::vector<std::size_t> const& group : groups) {
    std::span<std::size_t const> const later{std::ranges::upper_bound(group, a), group.end()};
    if (later.empty()) continue;
    tensor_links const links = link_tensors(models_[a], models_[later[0]]);
    for (std::size_t const b : later) rows_[a][b - a - 1] = measure_relation(models_[a], models_[b], links);
  }
}

double relations::rel_l2(std::size_t a, std::size_t b) const {
  if (a == b) return 0;
  relation const& found = of(a, b);
  return double{found.distance} / found.norms.at(a < b ? 0 : 1);
}

}  // namespace gpudiff::lineage
