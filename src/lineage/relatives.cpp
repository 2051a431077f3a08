#include "lineage/descent.hpp"

#include <algorithm>
#include <cmath>

#include "core/text.hpp"

namespace gpudiff::lineage {
namespace {

using model_list = std::vector<std::size_t>;

/// Whether a model keeps what sets a copy or a merge apart from its parents, and lies within `reach` times that, in
/// squares. Nearness would not do: a merge is nearer to its parents' base than they are.
bool starts_from(relations const& table, std::size_t model, merged_model const& derived, double reach) {
  double const step = table.squares(model, derived.model);
  double offset = 0;
  for (parent const& one : derived.parents) {
    double const own = table.squares(derived.model, one.model);
    if (one.model == model || table.of(model, one.model).values != table.of(model, derived.model).values ||
        std::abs(table.squares(model, one.model) - own - step) > own / 2)
      return false;
    offset += std::isnan(one.weight) ? 0 : std::abs(one.weight) * own;
  }
  return table.of(model, derived.model).are_related && step < reach * offset;
}

class relative_linker {
 public:
  relative_linker(relations const& table, std::span<edge const> copies, std::span<merged_model const> merges)
      : table_{table}, derived_{merges.begin(), merges.end()}, is_placed_(table.size()) {
    for (edge const& link : copies) derived_.push_back({link.b, {{link.a, 1}}});
    for (merged_model const& one : derived_) is_placed_[one.model] = true;
  }

  std::vector<edge> link() {
    // Past this, noise in the sketches hides which of two near models a third starts from.
    constexpr double widest_reach = 9;
    // A base lies about as far from a merge of its children as they do.
    constexpr double reach_inside_merge = 0.6;
    model_list plain;
    for (std::size_t model = 0; model < table_.size(); ++model) {
      if (is_placed_[model]) continue;
      bool const waits = std::ranges::any_of(derived_, [&](merged_model const& from) {
        return starts_from(table_, model, from, from.parents.size() == 1 ? widest_reach : reach_inside_merge);
      });
      if (!waits) plain.push_back(model);
    }
    grow(plain, {}, widest_reach);
    // Where the tree shows the parents' base, a further model beside the merge is not that base.
    std::erase_if(edges_, [&](edge const& link) {
      return unplace_if_from_merge(link.a, widest_reach) || unplace_if_from_merge(link.b, widest_reach);
    });
    model_list placed;
    model_list rest;
    for (std::size_t model = 0; model < table_.size(); ++model) (is_placed_[model] ? placed : rest).push_back(model);
    grow(rest, placed, widest_reach);
    return std::move(edges_);
  }

 private:
  [[nodiscard]] bool are_linked(std::size_t a, std::size_t b) const { return linked_.contains({a, b}); }

  bool unplace_if_from_merge(std::size_t model, double reach) {
    auto const first = linked_.lower_bound({model, 0});
    if (std::distance(first, linked_.lower_bound({model + 1, 0})) != 1) return false;
    bool const is_from_merge = std::ranges::any_of(derived_, [&](merged_model const& from) {
      return from.parents.size() > 1 && contains(vector_from(from.parents, &parent::model), first->second) &&
             !are_linked(from.parents[0].model, from.parents[1].model) && starts_from(table_, model, from, reach);
    });
    if (is_from_merge) is_placed_[model] = false;
    return is_from_merge;
  }

  [[nodiscard]] double cost_of(std::size_t placed, std::size_t model, double reach) const {
    relation const& found = table_.of(placed, model);
    if (!found.are_related) return HUGE_VAL;
    auto const from = std::ranges::find(derived_, placed, &merged_model::model);
    return from == derived_.end() || starts_from(table_, model, *from, reach) ? found.cost : HUGE_VAL;
  }

  /// Prim's method. A model that has no relative so far starts a tree of its own.
  void grow(model_list const& models, model_list const& placed, double reach) {
    struct offer {
      double cost = HUGE_VAL;
      std::size_t model, from = 0;
    };
    std::vector<offer> waiting = vector_from(models, [](std::size_t model) { return offer{.model = model}; });
    auto const offer_all = [&](std::size_t from) {
      for (offer& one : waiting) {
        if (table_.of(from, one.model).cost >= one.cost) continue;
        if (double const cost = cost_of(from, one.model, reach); cost < one.cost) one = {cost, one.model, from};
      }
    };
    for (std::size_t const from : placed) offer_all(from);
    while (!waiting.empty()) {
      auto const best = std::ranges::min_element(waiting, {}, &offer::cost);
      offer const taken = *best;
      waiting.erase(best);
      is_placed_[taken.model] = true;
      if (taken.cost != HUGE_VAL) add_edge(taken.from, taken.model);
      offer_all(taken.model);
    }
  }

  void add_edge(std::size_t a, std::size_t b) {
    linked_.insert({{a, b}, {b, a}});
    if (table_.of(a, b).is_subset) {
      if (table_.model(a).matrices.size() < table_.model(b).matrices.size()) std::swap(a, b);
      return edges_.push_back({a, b, edge_kind::subset, false, "the layers of one are near some of the other's"});
    }
    std::vector<std::string> unread = table_.model(a).source->unread_weights;
    append(unread, table_.model(b).source->unread_weights);
    std::string why = table_.squares(a, b) == 0 ? "the weights that both have are equal by their sketches"
                                                : "nearest relative by their sketches";
    if (!unread.empty()) why += "; not read: " + join_some(unread);
    edges_.push_back({a, b, edge_kind::fine_tune, false, std::move(why)});
  }

  relations const& table_;
  /// Merges, and copies as if they were merges of one model.
  std::vector<merged_model> derived_;
  std::vector<bool> is_placed_;
  std::set<std::pair<std::size_t, std::size_t>> linked_;
  std::vector<edge> edges_;
};

}  // namespace

std::vector<edge> link_relatives(relations const& table, std::span<edge const> copies,
                                 std::span<merged_model const> merges) {
  return relative_linker{table, copies, merges}.link();
}

}  // namespace gpudiff::lineage
