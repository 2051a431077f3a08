#include "audit/rules/moments.hpp"

#include <cmath>
#include <set>
#include <span>

#include "audit/rules/quantile.hpp"
#include "core/format.hpp"
#include "core/ranges.hpp"

// docs/audit-rules.md gives the reasons for the constants.
namespace gpudiff::audit {
namespace {

/// Below this, F32 moments are near the end of their range and stop decaying.
constexpr double least_live_moment = 1e-30;

std::span<double const> sizes_of(tensor_figures const& t) {
  return t.expert_rms.empty() ? std::span{&t.rms, 1} : std::span{t.expert_rms};
}

/// A moment, or one expert's share of it.
struct observed_moment {
  tensor_figures const* whole;
  std::size_t part;
  moment_kind kind;
  double now;
  moment_history::series const* past;

  [[nodiscard]] double before() const { return past->recent[0]; }
};
using observations = std::vector<observed_moment>;

void report_moments(observations const& found, std::string_view what, std::vector<finding>& out) {
  if (found.empty()) return;
  observed_moment const& first = found[0];
  out.push_back({rule::moments, first.whole->name,
                 formatted("{}{} {}", first.whole->expert_rms.empty() ? "it" : formatted("its expert {}", first.part),
                           found.size() > 1 ? " and " + counted(found.size() - 1, "other moment") : "", what)});
}

template <typename Test>
observations those_that(observations const& all, Test const& test) {
  observations found;
  std::ranges::copy_if(all, std::back_inserter(found), test);
  return found;
}

/// State may rest with its parameter. Optimizers number their state, so the two are matched by shape.
observations standing_still(observations const& all, training_step const& step) {
  observations still = those_that(all, [](observed_moment const& one) {
    // In 16 bits a second moment's slow decay is lost in rounding.
    bool const must_move = one.kind == moment_kind::first || one.whole->type == dtype::f32;
    return must_move && one.now == one.before() && one.now > least_live_moment && one.whole->count() >= 16;
  });
  std::map<std::pair<shape, moment_kind>, std::set<tensor_figures const*>> alike;
  for (observed_moment const& one : still) alike[{one.whole->dims, one.kind}].insert(one.whole);
  std::erase_if(still, [&](observed_moment const& one) {
    auto const resting = step.resting.find(one.whole->dims);
    if (resting != step.resting.end()) return alike[{one.whole->dims, one.kind}].size() <= resting->second;
    // A flat group, or experts that the model saves one by one.
    bool const holds_many = one.whole->dims.size() == 1 || !one.whole->expert_rms.empty();
    return !holds_many || step.has_new_rest || one.before() == one.past->recent[1];
  });
  return still;
}

/// Of the first moments of experts that had been fed evenly, those that fell away at once, if they are many.
void report_dying_experts(observations const& all, checkpoint_figures const& current, std::vector<finding>& out) {
  std::set<shape> expert_shapes;
  for (tensor_figures const& t : current.tensors) {
    if (t.dims.size() == 2 && contains(t.name, "experts.")) expert_shapes.insert(t.dims);
  }
  auto const level = [](observed_moment const& one) { return std::min(one.past->recent[1], one.past->recent[2]); };
  observations const fed = those_that(all, [&](observed_moment const& one) {
    bool const is_of_expert = !one.whole->expert_rms.empty() || expert_shapes.contains(one.whole->dims);
    return is_of_expert && one.kind == moment_kind::first && level(one) > least_live_moment &&
           level(one) > one.past->largest / 20;
  });
  observations const dying = those_that(fed, [&](observed_moment const& one) { return one.now < level(one) / 50; });
  bool const some_go_on =
      std::ranges::any_of(fed, [&](observed_moment const& one) { return one.now > level(one) / 2; });
  if (!some_go_on || dying.size() < 2 || 4 * dying.size() < fed.size()) return;
  report_moments(dying, "died away at once, so those experts no longer learn", out);
  auto const had_begun = [&](observed_moment const& one) { return one.before() < level(one) / 4; };
  if (2 * those_that(dying, had_begun).size() > dying.size()) out.back().saves_earlier = 1;
}

observations leaping(observations const& all) {
  observations const settled = those_that(all, [](observed_moment const& one) {
    return one.kind == moment_kind::second && one.past->saves >= 2 && one.past->largest > least_live_moment;
  });
  auto const growth = [](observed_moment const& one) { return one.now / one.past->largest; };
  // One alone must pass all the others too, since a gradient that starts at zero may grow by any factor.
  double highest = 0;
  for (observed_moment const& one : settled) highest = std::max(highest, one.past->largest);
  bool const most_leapt = quantile(vector_from(settled, growth), 0.5, 0) > 100;
  return those_that(
      settled, [&](observed_moment const& one) { return most_leapt ? growth(one) > 100 : one.now > 1e4 * highest; });
}

}  // namespace

void moment_history::add(checkpoint_figures const& figures) {
  std::unordered_map<std::string, moment> next;
  for (tensor_figures const& t : figures.optimizer) {
    if (kind_of_moment(t.name) == moment_kind::none) continue;
    std::span<double const> const sizes = sizes_of(t);
    moment own = std::move(moments_[t.name]);
    if (own.dims != t.dims || own.parts.size() != sizes.size()) own = {t.dims, std::vector<series>(sizes.size())};
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      ++own.parts[i].saves;
      remember(own.parts[i].recent, sizes[i]);
      own.parts[i].largest = std::max(own.parts[i].largest, sizes[i]);
    }
    next.emplace(t.name, std::move(own));
  }
  moments_ = std::move(next);
}

void moment_history::judge(checkpoint_figures const& current, training_step const& step,
                           std::optional<double> optimizer_steps, std::vector<finding>& out) const {
  if (step.has_new_shapes) return;
  observations all;
  bool is_renumbered = false;
  for (tensor_figures const& t : current.optimizer) {
    moment_kind const kind = kind_of_moment(t.name);
    if (kind == moment_kind::none || t.nan + t.inf != 0) continue;
    auto const own = moments_.find(t.name);
    std::span<double const> const sizes = sizes_of(t);
    is_renumbered = is_renumbered || (own != moments_.end() && own->second.dims != t.dims);
    if (own == moments_.end() || own->second.parts.size() != sizes.size()) continue;
    for (std::size_t i = 0; i < sizes.size(); ++i) all.push_back({&t, i, kind, sizes[i], &own->second.parts[i]});
  }
  if (is_renumbered) return;
  if (!step.is_vouched_for) report_dying_experts(all, current, out);
  if (!step.goes_on) return;
  report_moments(standing_still(all, step), "stood still while the weights went on training", out);
  // Even with no gradient, a second moment keeps this share of itself.
  std::optional<double> const decay = current.trainer.second_moment_decay;
  double const kept = std::pow(decay.value_or(0.9), optimizer_steps.value_or(HUGE_VAL));
  report_moments(those_that(all,
                            [&](observed_moment const& one) {
                              return one.kind == moment_kind::second && one.before() * kept > least_live_moment &&
                                     one.now < one.before() * kept / 2;
                            }),
                 "fell faster than a second moment can decay, as if it started afresh", out);
  if (step.is_vouched_for) return;
  report_moments(leaping(all),
                 "leapt to over 100 times the largest size so far, as after an explosion of the gradients", out);
}

}  // namespace gpudiff::audit
