#include "ops/diff/comparison.hpp"

#include <algorithm>
#include <cmath>

#include "core/ranges.hpp"
#include "engine/measures/moments.hpp"
#include "models/views.hpp"
#include "ops/diff/precision.hpp"

namespace gpudiff {
namespace {

/// The best explanation so far of one pair.
struct suspect {
  tensor_pair pair;
  explanation* found;
  /// An explanation must leave less of the L2 distance than this, and than any before it.
  double to_beat;
  std::optional<difference> measured;

  void offer(double residual, explanation candidate) {
    if (!(residual < to_beat)) return;
    to_beat = residual;
    *found = std::move(candidate);
  }
};

double tolerated_residual(tensor_pair const& pair, double distance, double norm) {
  double const noise = expected_error(pair);
  return std::min(distance / 2, std::max(distance / 10, std::isnan(noise) ? 0 : 2 * noise * norm));
}

/// What an offset of this size leaves of the distance.
double residual_of_offset(difference const& d, double offset) {
  return std::sqrt(std::max(0.0, d.sums.sum_dd - static_cast<double>(d.count) * offset * offset));
}

/// The mean difference is no larger than the mean absolute one, so only pairs that moved by nearly one amount
/// everywhere are read again.
void try_offsets(engine& runner, std::vector<suspect>& suspects) {
  scan_plan plan;
  std::deque<std::tuple<suspect&, moments_measure, moments_measure>> tried;
  for (suspect& s : suspects) {
    if (!(residual_of_offset(*s.measured, s.measured->mean_abs()) < s.to_beat)) continue;
    auto& [owner, a, b] = tried.emplace_back(s, *s.pair.a, *s.pair.b);
    plan.add(a).add(b);
  }
  runner.scan(plan);
  for (auto const& [owner, a, b] : tried) {
    auto const offset = static_cast<double>(b.found.mean - a.found.mean);
    owner.offer(residual_of_offset(*owner.measured, offset), {cause_kind::offset, formatted("b = a {:+.4g}", offset)});
  }
}

void try_factor(suspect& s) {
  kernels::pair_partial const& sums = s.measured->sums;
  // What cancellation leaves must not let a factor beat an offset that fits as well.
  double const residual =
      std::sqrt(std::max(0.0, sums.sum_bb - sums.sum_ab * sums.sum_ab / sums.sum_aa)) + 1e-6 * s.measured->l2();
  if (std::abs(s.measured->cosine()) > 0.98)
    s.offer(residual, {cause_kind::scaled, formatted("b = a x {:.4g}", sums.sum_ab / sums.sum_aa)});
}

/// Moving values about keeps their norm and, as a rule, ruins the cosine. Values that are all near one number keep a
/// high cosine too, so then the norms must agree as closely as the types allow, which a fine-tune's do not.
bool may_be_rearranged(suspect const& s) {
  if (!s.measured) return true;
  double const change_of_norm = std::abs(std::sqrt(s.measured->sums.sum_bb / s.measured->sums.sum_aa) - 1);
  if (!(s.measured->cosine() > 0.9)) return change_of_norm < 0.1;
  double const noise = std::fmax(expected_error(s.pair), 0);
  return change_of_norm < 1e-9 + 2 * noise * (noise + 3 / std::sqrt(static_cast<double>(s.measured->count)));
}

struct rearrangement {
  suspect* owner;
  tensor view;
  tensor other;
  explanation meaning;
};

/// From the tensors as stored: an alignment's own permutation may be the wrong one.
void add_rearrangements(suspect& s, pairing const& aligned, std::vector<rearrangement>& out) {
  auto const stored = [&](tensor const* t) { return aligned.unarranged.contains(t) ? aligned.unarranged.at(t) : t; };
  tensor const* movable = stored(s.pair.a);
  tensor const* other = stored(s.pair.b);
  if (movable != s.pair.a || other != s.pair.b) {
    bool const is_transposition = aligned.rules.contains("transposition");
    out.push_back({&s,
                   *movable,
                   *other,
                   {is_transposition ? cause_kind::transposed : cause_kind::rope_permuted,
                    "the conversion left it in its original order"}});
  }
  if (!is_rearrangeable(*movable)) std::swap(movable, other);
  if (!is_rearrangeable(*movable) || movable->dims.empty()) return;
  if (movable->dims.size() == 2) {
    out.push_back({&s, transposed(*movable), *other, {cause_kind::transposed, "one is the other's transpose"}});
    if (is_rearrangeable(*other) && other->dims[0] != other->dims[1])
      out.push_back({&s, transposed(*other), *movable, out.back().meaning});
    // A transposition on top of the alignment's permutation.
    if (tensor const* view = movable == stored(s.pair.a) ? s.pair.a : s.pair.b; view != movable)
      out.push_back({&s, transposed(*view), *other, out.back().meaning});
  }
  constexpr std::uint64_t most_heads = 256;
  for (std::uint64_t heads = 1; heads <= most_heads && 4 * heads <= movable->dims[0] && s.pair.same_shape(); ++heads) {
    if (!splits_into_heads(*movable, heads)) continue;
    for (bool const back : {false, true}) {
      out.push_back(
          {&s,
           rope_permuted(*movable, heads, back),
           *other,
           {cause_kind::rope_permuted, formatted("rows are permuted as for {}", counted(heads, "head")), heads}});
    }
  }
}

/// Enough rows to tell one permutation from another, in whole blocks of any type.
std::uint64_t probe_size(tensor const& entry) {
  std::uint64_t const rows =
      round_up(entry.dims.empty() || entry.count() == 0 ? 0 : 8 * (entry.count() / entry.dims[0]), 1024);
  return std::min(entry.count(), std::clamp<std::uint64_t>(rows, 8192, kernels::tile_elements));
}

std::vector<difference> measure_views(engine& runner, std::vector<rearrangement> const& candidates, bool is_probe) {
  std::deque<tensor> starts;
  std::deque<difference_measure> measures;
  for (rearrangement const& c : candidates) {
    std::uint64_t const size = is_probe ? probe_size(c.view) : c.view.count();
    auto const start_of = [&](tensor const& t) {
      return std::cref(starts.emplace_back(tensor{{t.name, t.type, {size}, t.packed_as}, t.where}));
    };
    measures.emplace_back(start_of(c.view), start_of(c.other));
  }
  runner.scan(plan_of(measures));
  return vector_from(measures, &difference_measure::found);
}

/// There are dozens of candidates for each suspect, so the start of each is tried first.
void try_rearrangements(engine& runner, std::vector<suspect>& suspects, pairing const& aligned) {
  constexpr std::size_t most_suspects = 1000;
  std::vector<rearrangement> candidates;
  std::size_t tried = 0;
  for (suspect& s : suspects) {
    if (s.found->cause == cause_kind::none && may_be_rearranged(s) && tried++ < most_suspects)
      add_rearrangements(s, aligned, candidates);
  }
  std::vector<difference> const probes = measure_views(runner, candidates, /*is_probe=*/true);
  std::vector<rearrangement> promising;
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    if (!(probes[i].rel_l2() > 0.5)) promising.push_back(std::move(candidates[i]));
  }
  std::vector<difference> const wholes = measure_views(runner, promising, /*is_probe=*/false);
  for (std::size_t i = 0; i < promising.size(); ++i) {
    suspect& s = *promising[i].owner;
    double const norm = std::sqrt(wholes[i].sums.sum_aa);
    if (!s.measured && s.found->cause == cause_kind::none) s.to_beat = tolerated_residual(s.pair, norm, norm);
    s.offer(wholes[i].l2(), promising[i].meaning);
  }
}

}  // namespace

bool is_worse_than_expected(compared_pair const& entry) {
  tensor_pair const& pair = entry.pair;
  bool const went_non_finite = entry.found.sums.non_finite != 0 && !std::isnan(expected_error(pair));
  return has_quantized_side(pair) && (went_non_finite || entry.found.rel_l2() > 2 * expected_error(pair));
}

void find_causes(engine& runner, comparison& result) {
  constexpr double far_apart = 0.05;
  std::vector<suspect> suspects;
  for (compared_pair& entry : result.compared) {
    difference const& d = entry.found;
    bool const is_near = d.rel_l2() < far_apart || d.rel_l2() < 2 * expected_error(entry.pair);
    if (is_near || d.sums.changed == 0 || d.sums.non_finite != 0 || d.count < 2 || !is_fractional(entry.pair.a->type) ||
        !is_real(entry.pair.b->type))
      continue;
    suspects.push_back({entry.pair, &entry.why,
                        tolerated_residual(entry.pair, d.l2(), std::sqrt(std::max(d.sums.sum_aa, d.sums.sum_bb))), d});
  }
  try_offsets(runner, suspects);
  for (suspect& s : suspects) try_factor(s);
  for (mismatched_pair& entry : result.mismatched) {
    tensor_pair const& pair = entry.pair;
    bool const is_reversed =
        !pair.same_shape() && pair.a->dims.size() == 2 && pair.b->dims == shape{pair.a->dims[1], pair.a->dims[0]};
    if (is_reversed && is_real(pair.a->type) && is_real(pair.b->type) && pair.a->is_understood() &&
        pair.b->is_understood())
      suspects.push_back({pair, &entry.why, 0, {}});
  }
  try_rearrangements(runner, suspects, result.aligned);
}

}  // namespace gpudiff
