#include "lineage/descent.hpp"

#include <algorithm>
#include <cmath>

#include "core/disjoint_sets.hpp"
#include "core/text.hpp"

namespace gpudiff::lineage {
namespace {

std::string why_merged(merged_model const& merge, parent const& one) {
  std::string const share = std::isnan(one.weight) ? "" : formatted(", with a weight of about {:.2f}", one.weight);
  return merge.recorded_method.empty()
             ? formatted("by its sketches it is a weighted sum of {}{}", counted(merge.parents.size(), "model"), share)
             : formatted("its record of a {} merge has this model's digest{}", merge.recorded_method, share);
}

std::vector<std::size_t> families_of(std::size_t count, std::span<edge const> edges) {
  disjoint_sets groups{count};
  for (edge const& link : edges) groups.join(link.a, link.b);
  std::map<std::size_t, std::size_t> numbers;
  std::vector<std::size_t> families;
  for (std::size_t i = 0; i < count; ++i)
    families.push_back(numbers.try_emplace(groups.find(i), numbers.size() + 1).first->second);
  return families;
}

}  // namespace

descent::descent(std::vector<sketched_model> found, unsigned threads, activity const& watcher)
    : models{std::move(found)}, table_{set_duplicates_aside(), threads, watcher} {
  add_edges_of_table();
  follow_records();
  families = families_of(models.size(), edges);
}

std::vector<sketched_model const*> descent::set_duplicates_aside() {
  std::vector<std::size_t> const firsts = first_duplicates(models);
  for (std::size_t i = 0; i < models.size(); ++i) {
    row_of_.push_back(firsts[i] == i ? model_of_row_.size() : row_of_[firsts[i]]);
    if (firsts[i] == i) {
      model_of_row_.push_back(i);
    } else {
      edges.push_back({firsts[i], i, edge_kind::duplicate, false, "their tensors have the same digests"});
    }
  }
  return vector_from<sketched_model const*>(model_of_row_, [&](std::size_t i) { return &models[i]; });
}

void descent::add_edges_of_table() {
  std::vector<edge> found = find_copies(table_);
  std::vector<std::size_t> originals;
  for (std::size_t row = 0; row < table_.size(); ++row) {
    if (std::ranges::find(found, row, &edge::b) == found.end()) originals.push_back(row);
  }
  std::map<std::string, std::size_t> row_with_digest;
  for (std::size_t i = 0; i < models.size(); ++i) {
    if (!models[i].digest.empty()) row_with_digest.try_emplace(models[i].digest, row_of_[i]);
  }
  merges = find_merges(table_, originals, row_with_digest);
  append(found, link_relatives(table_, found, merges));
  for (merged_model& merge : merges) {
    for (parent& one : merge.parents) {
      found.push_back({one.model, merge.model, edge_kind::merge, true, why_merged(merge, one)});
      one.model = model_of_row_[one.model];
    }
    merge.model = model_of_row_[merge.model];
  }
  for (edge& link : found) {
    link.a = model_of_row_[link.a];
    link.b = model_of_row_[link.b];
  }
  append(edges, found);
}

void descent::follow_records() {
  // A name that fits two different models says nothing.
  auto const names_only = [&](std::string const& name, std::size_t row) {
    bool is_found = false;
    for (std::size_t i = 0; i < models.size(); ++i) {
      if (!is_named_by(models[i].path(), name)) continue;
      if (row_of_[i] != row) return false;
      is_found = true;
    }
    return is_found;
  };
  auto const evidence = [&](std::size_t a, std::size_t b) -> std::string {
    origin const& first = models[a].recorded;
    origin const& second = models[b].recorded;
    if (is_earlier_save(models[a].path(), first, models[b].path(), second))
      return formatted("one run saved them at steps {} and {}", first.step.value(), second.step.value());
    for (named_base const& base : second.bases) {
      if (names_only(base.name, row_of_[a])) return formatted("{} names {}", base.place, base.name);
    }
    return {};
  };
  for (edge& link : edges) {
    if (link.is_directed || link.kind == edge_kind::duplicate) continue;
    std::string const forward = evidence(link.a, link.b);
    std::string const backward = evidence(link.b, link.a);
    if (forward.empty() == backward.empty()) continue;
    if (forward.empty()) std::swap(link.a, link.b);
    link.is_directed = true;
    link.why += "; " + (forward.empty() ? backward : forward);
  }
}

double descent::rel_l2(edge const& link) const {
  if (link.kind != edge_kind::subset) return rel_l2(link.a, link.b);
  indexed_model const& a = table_.model(row_of_[link.a]);
  double squares = 0;
  for (tensor_link const& pair : link_tensors(a, table_.model(row_of_[link.b])).links)
    squares += pair.is_of_descent ? a.at(pair.a).found.squares : 0;
  return std::sqrt(table_.squares(row_of_[link.a], row_of_[link.b]) / squares);
}

}  // namespace gpudiff::lineage
