#include "content/pair_by_content.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "content/nearest.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "models/roles.hpp"
#include "models/views.hpp"

// docs/alignment.md gives the reasons for the constants.
namespace gpudiff::content {
namespace {

constexpr std::uint64_t least_side = 16;

using candidates = std::vector<candidate>;

bool is_matrix(candidate const& one) {
  return one.form.size() >= 2 && std::min(one.form[0], one.view.count() / one.form[0]) >= least_side;
}

/// Keras and Flax put a kernel's outputs last and its inputs before them, and torch puts both first.
tensor in_torch_order(tensor const& kernel) {
  shape axes(kernel.dims.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::rotate(axes.begin(), axes.end() - 2, axes.end());
  std::swap(axes[0], axes[1]);
  return permuted(kernel, axes);
}

candidates candidates_of(pairing& result, bool is_a) {
  std::set<shape> other_forms;
  for (tensor const* entry : result.only_in(!is_a)) other_forms.insert(form_of(entry->dims));
  candidates found;
  auto const add = [&](tensor const* entry, bool is_shared) {
    if (!entry->is_understood() || !is_real(entry->type) || entry->count() == 0 || result.unloadable.contains(entry))
      return;
    tensor view = *entry;
    if (entry->dims.size() > 2 && !other_forms.contains(form_of(entry->dims)) && is_rearrangeable(*entry)) {
      if (tensor turned = in_torch_order(*entry); other_forms.contains(form_of(turned.dims))) view = std::move(turned);
    }
    shape form = form_of(view.dims);
    found.push_back({entry, std::move(view), std::move(form), is_shared});
  };
  for (tensor const* entry : result.only_in(is_a)) add(entry, false);
  if (tensor const* const embedding = result.tied_embeddings.at(is_a ? 0 : 1)) add(embedding, true);
  return found;
}

/// Less those that have no possible partner. Two that have their pairs already are none for each other.
void keep_shared_forms(candidates& a, candidates& b) {
  std::map<shape, std::array<bool, 3>> has;
  for (std::size_t side = 0; side < 2; ++side) {
    for (candidate const& one : side == 0 ? a : b) {
      has[one.form].at(side) = true;
      if (!one.is_shared) has[one.form][2] = true;
    }
  }
  for (candidates* side : {&a, &b})
    std::erase_if(*side, [&](candidate const& one) { return contains(has[one.form], false); });
}

void sketch_all(engine& runner, candidates& a, candidates& b) {
  // About 100 MB at most, up to 200,000 tensors.
  constexpr std::size_t most_sums = 26'000'000;
  std::vector<candidate*> all;
  for (candidates* side : {&a, &b}) append(all, vector_from(*side, [](candidate& one) { return &one; }));
  std::size_t const buckets =
      std::clamp<std::size_t>(std::bit_floor(most_sums / all.size()), 128, kernels::sketch_buckets);
  std::vector<sketch> found =
      measure_sketches(runner, vector_from(all, [](candidate const* one) { return &one->view; }), buckets);
  for (std::size_t i = 0; i < all.size(); ++i) {
    all[i]->found = std::move(found[i]);
    if (squeezed(all[i]->view.dims) != all[i]->form) all[i]->found.transpose();
  }
}

bool can_be_told_apart(candidate const& one) { return one.found.spread > 0 && one.view.count() >= least_side; }

struct scored_match {
  match pair;
  double unlikeness, rival;
};

/// Those whose digest is the only one of its kind on each side. They are marked as paired, so that they are no rivals.
std::vector<scored_match> equal_digests(candidates& a, candidates& b) {
  std::map<hash128, std::array<std::vector<candidate*>, 2>> holders;
  for (std::size_t side = 0; side < 2; ++side) {
    for (candidate& one : side == 0 ? a : b) {
      if (one.found.digest && can_be_told_apart(one)) holders[*one.found.digest].at(side).push_back(&one);
    }
  }
  std::vector<scored_match> found;
  for (auto const& [digest, sides] : holders) {
    if (sides[0].size() != 1 || sides[1].size() != 1) continue;
    sides[0][0]->is_paired = sides[1][0]->is_paired = true;
    found.push_back({{sides[0][0], sides[1][0], false, !is_matrix(*sides[0][0])}, 0, HUGE_VAL});
  }
  return found;
}

std::vector<scored_match> near_sketches(candidates& a, candidates& b) {
  std::map<shape, std::array<std::vector<candidate*>, 2>> by_form;
  for (std::size_t side = 0; side < 2; ++side) {
    for (candidate& one : side == 0 ? a : b) {
      if (!one.is_paired && can_be_told_apart(one)) by_form[one.form].at(side).push_back(&one);
    }
  }
  std::vector<scored_match> found;
  for (auto const& [form, sides] : by_form) {
    if (sides[0].empty() || sides[1].empty()) continue;
    auto const sketch_of = [](candidate const* one) { return &one->found; };
    for (proposal const& near : nearest_pairs(vector_from(sides[0], sketch_of), vector_from(sides[1], sketch_of),
                                              form.size() == 2 && form[0] == form[1])) {
      candidate* const ours = sides[0][near.a];
      candidate* const theirs = sides[1][near.b];
      bool const is_transposed = near.is_transposed || squeezed(ours->view.dims) != squeezed(theirs->view.dims);
      found.push_back({{ours, theirs, is_transposed, !is_matrix(*ours)}, near.unlikeness, near.rival});
    }
  }
  return found;
}

bool is_sure_matrix(scored_match const& one) {
  candidate const& ours = *one.pair.a;
  if (ours.form.size() < 2 || !is_matrix(ours)) return ours.form.size() >= 2 && one.unlikeness == 0 && one.rival > 0;
  auto const longer = static_cast<double>(std::max(ours.form[0], ours.view.count() / ours.form[0]));
  return one.unlikeness <= std::min(0.7, std::exp(-3.5 / std::sqrt(longer))) && one.rival > 1.5 * one.unlikeness;
}

std::size_t count_learned_matrices(candidates const& side) {
  return static_cast<std::size_t>(std::ranges::count_if(side, [](candidate const& one) {
    return one.form.size() >= 2 && is_learned(one.view) && can_be_told_apart(one);
  }));
}

/// `has_named_pairs`: some tensors were paired by their names, so the two are taken for saves of one model.
std::vector<match> matches_of(candidates& a, candidates& b, bool has_named_pairs) {
  std::vector<scored_match> proposed = equal_digests(a, b);
  append(proposed, near_sketches(a, b));
  std::vector<double> of_matrices;
  for (scored_match const& one : proposed) {
    if (is_sure_matrix(one) && is_learned(one.pair.a->view)) of_matrices.push_back(one.unlikeness);
  }
  // Unrelated models may share a table of positions.
  std::size_t const possible = std::min(count_learned_matrices(a), count_learned_matrices(b));
  bool const are_related = of_matrices.size() >= std::max<std::size_t>(possible > 2 ? 2 : 1, possible / 10);
  std::ranges::sort(of_matrices);
  double const limit = std::min(0.3, 0.01 + (of_matrices.empty() ? 0 : 2 * of_matrices[of_matrices.size() / 2]));
  std::vector<match> matches;
  for (scored_match const& one : proposed) {
    bool const is_near =
        is_sure_matrix(one) || (!is_matrix(*one.pair.a) && one.unlikeness <= limit && one.rival > 2 * one.unlikeness);
    bool const holds = is_near && (are_related || (has_named_pairs && is_learned(one.pair.a->view))) &&
                       !(one.pair.a->is_shared && one.pair.b->is_shared);
    one.pair.a->is_paired = one.pair.b->is_paired = holds;
    if (holds) matches.push_back(one.pair);
  }
  return matches;
}

/// B's is arranged as A's, unless A's is cheaper to turn.
tensor_pair views_of(match const& one, pairing& result) {
  std::array views{one.a->view, one.b->view};
  std::size_t const moved = one.is_transposed && !is_rearrangeable(views[1]) && is_rearrangeable(views[0]) ? 0 : 1;
  tensor& view = views.at(moved);
  if (one.is_transposed) {
    if (is_blocked(view.type)) view = converted(view, dtype::f32);
    view.dims = squeezed(view.dims);
    view = transposed(view);
  }
  view.dims = views.at(1 - moved).dims;
  if (one.a->is_shared) views[0].name = views[1].name;
  return {result.keep(std::move(views[0])), result.keep(std::move(views[1])), false,
          one.is_inferred ? paired_by::inference : paired_by::content};
}

}  // namespace

shape form_of(shape const& dims) {
  shape form = squeezed(dims);
  if (form.size() == 2) std::ranges::sort(form);
  return form;
}

candidate candidate_of(tensor const& entry, sketch found, std::size_t most_buckets) {
  found.fold_to(most_buckets);
  candidate one{&entry, entry, form_of(entry.dims), false, std::move(found)};
  if (squeezed(entry.dims) != one.form) one.found.transpose();
  return one;
}

std::vector<match> match_candidates(candidates& a, candidates& b, std::span<tensor_pair const> by_name) {
  std::vector<match> matches = matches_of(a, b, !by_name.empty());
  if (!matches.empty()) follow_layers(a, b, by_name, matches);
  return matches;
}

void pair_by_content(engine& runner, pairing& result) {
  if (result.only_in_a.empty() && result.only_in_b.empty()) return;
  candidates a = candidates_of(result, true);
  candidates b = candidates_of(result, false);
  keep_shared_forms(a, b);
  if (a.empty()) return;
  sketch_all(runner, a, b);
  std::vector<match> matches = match_candidates(a, b, result.pairs);
  if (matches.empty()) return;
  std::ranges::sort(matches, {}, &match::a);
  std::set<tensor const*> used;
  for (match const& one : matches) {
    result.pairs.push_back(views_of(one, result));
    result.note("content", one.a->stored->name + " = " + one.b->stored->name);
    used.insert({one.a->stored, one.b->stored});
  }
  for (bool const is_a : {true, false})
    std::erase_if(result.only_in(is_a), [&](tensor const* entry) { return used.contains(entry); });
  result.crossings = crossings_in(matches);
  result.implied_renames = renames_in(matches);
  result.sort();
}

}  // namespace gpudiff::content
