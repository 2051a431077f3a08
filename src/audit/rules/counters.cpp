#include "audit/rules/counters.hpp"

#include <cmath>

#include "core/format.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "io/paths.hpp"

// docs/audit-rules.md gives the reasons for the constants.
namespace gpudiff::audit {
namespace {

std::size_t count_moments(checkpoint_figures const& figures) {
  return static_cast<std::size_t>(std::ranges::count_if(
      figures.optimizer, [](tensor_figures const& t) { return kind_of_moment(t.name) != moment_kind::none; }));
}

bool has_collapsed(double scale, std::optional<double> earlier) {
  return earlier ? (scale <= 1 && *earlier > 64 * scale) || *earlier >= 4096 * scale : scale < 1;
}

}  // namespace

void counter_history::add(checkpoint_figures const& figures) {
  double const gap = step_ && figures.step ? *figures.step - *step_ : 0;
  std::map<std::string, counter> next;
  for (auto const& [name, value] : figures.trainer.counters) {
    auto const found = counters_.find(name);
    // One that equals the run's step has kept pace from the start.
    counter own{value, value == figures.step ? 1.0 : 0.0};
    own.earlier_rate = own.rate;
    if (found != counters_.end() && gap > 0 && value >= found->second.value) {
      own = {value, (value - found->second.value) / gap, found->second.rate};
      own.is_irregular = found->second.is_irregular || (own.rate == 0 && value != 0);
    }
    next.emplace(name, own);
  }
  counters_ = std::move(next);
  step_ = figures.step;
  moments_ = count_moments(figures);
  if (figures.trainer.loss_scale) loss_scale_ = figures.trainer.loss_scale;
  for (auto const& [name, share] : figures.shares)
    shares_[name].try_emplace(share.fingerprint, file_name_of(figures.path));
}

bool counter_history::is_behind(checkpoint_figures const& current) const {
  double const gap = step_ && current.step ? *current.step - *step_ : 0;
  return std::ranges::any_of(current.trainer.counters, [&](auto const& entry) {
    auto const own = counters_.find(entry.first);
    return own != counters_.end() && entry.second - own->second.value < 0.95 * own->second.rate * gap - 1;
  });
}

std::optional<double> counter_history::optimizer_steps_to(checkpoint_figures const& current) const {
  std::optional<double> most;
  for (auto const& [name, value] : current.trainer.counters) {
    auto const own = counters_.find(name);
    if (!name.ends_with(" step")) continue;
    if (own == counters_.end() || value < own->second.value) return std::nullopt;
    most = std::max(most.value_or(0), value - own->second.value);
  }
  return most;
}

void counter_history::judge_counters(checkpoint_figures const& current, training_step const& step,
                                     std::vector<finding>& out) const {
  // A new optimizer is needed for new shapes, and is usual for parameters that join.
  if (!step_ || !current.step || step.has_new_shapes || count_moments(current) > moments_) return;
  double const gap = *current.step - *step_;
  for (auto const& [name, value] : current.trainer.counters) {
    auto const found = counters_.find(name);
    if (found == counters_.end() || found->second.rate == 0) continue;
    counter const& own = found->second;
    bool const is_regular = !own.is_irregular && std::abs(own.rate - own.earlier_rate) <= 0.1 * own.rate;
    // A batch norm that stops counting has the rule of its statistics.
    bool const lags = is_regular && gap > 0 && value - own.value < 0.5 * own.rate * gap - 1 && !step.has_new_rest &&
                      !name.ends_with("tracked");
    if (value >= own.value && !lags) continue;
    out.push_back(
        {rule::out_of_step,
         {},
         formatted("{} went from {:.0f} to {:.0f}{}, as after a resume that lost or repeated it", name, own.value,
                   value,
                   gap > 0 ? formatted(" while the run went from step {:.0f} to {:.0f}", *step_, *current.step) : "")});
  }
}

void counter_history::judge_shares(checkpoint_figures const& current, std::vector<finding>& out) const {
  struct siblings {
    std::set<std::uint64_t> sizes;
    bool has_new_share = false;
  };
  std::map<std::string, siblings> kinds;
  std::vector<std::pair<std::string, std::string>> repeated;
  for (auto const& [name, share] : current.shares) {
    auto const earlier = shares_.find(name);
    if (earlier == shares_.end()) continue;
    siblings& kind = kinds[replace_numbers(name, "#")];
    kind.sizes.insert(share.bytes);
    if (auto const same = earlier->second.find(share.fingerprint); same != earlier->second.end()) {
      repeated.emplace_back(name, same->second);
    } else {
      kind.has_new_share = true;
    }
  }
  for (auto const& [name, save] : repeated) {
    siblings const& kind = kinds[replace_numbers(name, "#")];
    // A rank may hold a frozen stage of a pipeline, but not a frozen slice of what the others train.
    if (kind.has_new_share &&
        (shares_.at(name).size() > 1 || (kind.sizes.size() == 1 && !glob_matches("*mp_rank_??_???*", name))))
      out.push_back(
          {rule::stalled, {}, formatted("{} holds the same values as in {}, while other ranks went on", name, save)});
  }
}

void counter_history::judge(checkpoint_figures const& current, training_step const& step,
                            std::vector<finding>& out) const {
  if (auto const scale = current.trainer.loss_scale; scale && has_collapsed(*scale, loss_scale_)) {
    out.push_back({rule::diverged,
                   {},
                   formatted("its loss scale has collapsed to {:.3g}{}: the gradients keep overflowing", *scale,
                             loss_scale_ ? formatted(" from {:.6g}", *loss_scale_) : "")});
  }
  judge_counters(current, step, out);
  judge_shares(current, out);
}

}  // namespace gpudiff::audit
