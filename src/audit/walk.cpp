#include "audit/walk.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "audit/audit_input.hpp"
#include "audit/rules/judge.hpp"
#include "audit/runs/series_name.hpp"
#include "audit/state.hpp"
#include "audit/window.hpp"
#include "io/paths.hpp"

namespace gpudiff::audit {
namespace {

using standing = outcome::standing;

/// A checkpoint where everything is NaN needs neither 60,000 findings nor a second read.
void finish_findings(audit_input const& current, std::vector<finding>& findings) {
  constexpr std::size_t most_located = 20;
  constexpr std::size_t most_listed = 500;
  std::map<rule, std::size_t> per_rule;
  std::erase_if(findings, [&](finding& found) {
    try {
      if (per_rule[found.rule] < most_located) locate_culprits(current, found);
    } catch (error const& cause) {
      if (cause.code() != errc::io) throw;  // The finding holds without its places, if the file has gone since.
    }
    return ++per_rule[found.rule] > most_listed;
  });
  for (auto const& [broken, count] : per_rule) {
    if (count > most_listed)
      findings.push_back({broken, {}, formatted("the same holds for {} more", with_commas(count - most_listed))});
  }
}

trainer_record trainer_record_of(audit_input const& input) {
  trainer_record trainer = input.reached.trainer;
  for (auto const& [name, number] : input.numbers) note_number(name, number, trainer);
  for (tensor_figures const& t : input.figures.optimizer) {
    if (t.count() == 1) note_number(t.name, t.max, trainer);
  }
  for (tensor_figures const& t : input.figures.tensors) {
    if (t.name.ends_with("num_batches_tracked") && !is_average(t)) note_number(t.name, t.max, trainer);
  }
  return trainer;
}

bool is_beyond_accepting(record const& entry) {
  auto const is_fatal = [](finding const& found) {
    return found.rule == rule::unreadable || found.rule == rule::non_finite || found.rule == rule::optimizer;
  };
  return std::ranges::any_of(entry.findings, is_fatal) ||
         (!entry.descends_from.empty() && std::ranges::any_of(entry.figures.tensors, &tensor_figures::nan));
}

class walker {
 public:
  /// An extra is a series of one, with no history.
  walker(audit_job const& context, state_folder const& state, std::span<save const> saves, bool is_extra,
         outcome& result)
      : context_{context},
        state_{state},
        upcoming_{saves},
        is_extra_{is_extra},
        outcome_{result},
        window_{context},
        judge_{context.limits, context.ignored} {}

  void run() {
    state_.clear_leftovers(upcoming_, is_extra_);
    for (std::string const& path : is_extra_ ? std::vector{upcoming_[0].path} : state_.with_deleted(upcoming_)) {
      if (upcoming_.empty() || upcoming_[0].path != path) {
        recall_deleted(path);
        continue;
      }
      std::optional<record> stored = state_.load(path, is_extra_);
      if (!stored || !reuse(*stored)) audit(stored);
      upcoming_ = upcoming_.subspan(1);
    }
  }

 private:
  void recall_deleted(std::string const& path) {
    std::optional<record> stored = state_.load(path, false);
    if (!stored) return;
    bool const was_freed = !stored->descends_from.empty() && stored->descends_from == accepted_key_;
    if (was_freed) stored->descends_from.clear();
    if (try_to_accept(*stored) || was_freed) state_.store(*stored, false);
    take(*stored, standing::deleted, nullptr);
  }

  bool reuse(record& stored) {
    if (is_revised_ || stored.previous != previous_key_ || stored.stamp != state_of_files(context_, upcoming_[0]).stamp)
      return false;
    if (try_to_accept(stored)) state_.store(stored, is_extra_);
    take(stored, is_extra_ ? standing::extra : standing::present,
         std::make_shared<measured_save>(
             measured_save{upcoming_[0], stored.stamp, {.figures = stored.figures, .holds = stored.holds}}));
    return true;
  }

  /// Whether --accept changed the record.
  bool try_to_accept(record& entry) {
    std::string const& path = entry.figures.path;
    if (!outcome_.is_named_for_accepting(path) || entry.is_accepted) return false;
    if (is_beyond_accepting(entry)) {
      context_.warn(path + ": --accept was refused, since it is unreadable or holds values that are not finite");
      return false;
    }
    is_revised_ = is_revised_ || !entry.is_good();
    return entry.is_accepted = true;
  }

  void take(record const& entry, standing state, shared_save const& files) {
    std::string const key = state_.key_of(entry.figures.path);
    outcome_.add(entry, state, key);
    previous_key_ = key;
    if (!entry.figures.problem.empty() || state == standing::pending) return;
    previous_step_ = entry.figures.step;
    judge_.add(entry, key);
    if (entry.is_pardoned()) accepted_key_ = entry.descends_from.empty() ? key : entry.descends_from;
    if (entry.is_good()) last_good_ = files;
    last_readable_ = files;
  }

  [[nodiscard]] shared_save const& save_of(baseline which) const {
    return which == baseline::latest ? last_readable_ : last_good_;
  }

  /// Reads each comparison that the judge asks for.
  record judged(record const& blank, measured_save& current) {
    comparisons read{.is_latest_at_hand = current.compared_with.lock() == last_readable_};
    for (;;) {
      std::variant<record, baseline> decided = judge_.decide(blank, read);
      if (record* const entry = std::get_if<record>(&decided)) return std::move(*entry);
      baseline const wanted = std::get<baseline>(decided);
      bool const is_compared = window_.compare(current, save_of(wanted));
      record& moved = (wanted == baseline::latest ? read.with_latest : read.with_last_good).emplace(blank);
      moved.moves = current.input.moves;
      if (!is_compared && judge_.figures_of(wanted) != nullptr)
        moved.lost_baseline = file_name_of(judge_.figures_of(wanted)->path);
    }
  }

  /// Whether it was deleted or rewritten while it was read, and so is left out. `now` is from after the read.
  bool slipped_away(measured_save const& current, file_state const& now, bool is_pending) {
    if (current.input.is_readable()) return false;
    if (!current.has_changed(now) && current.input.problem_may_pass)
      fail(errc::io, "{}", current.input.figures.problem);
    if (!current.has_changed(now) || is_pending) return false;
    context_.warn(current.source.path + ": it was deleted or changed during the audit, and was not judged");
    outcome_.add_unread(current.source.path);
    return true;
  }

  void forget_undecoded_past(audit_input const& input) {
    if (!judge_.has_undecoded_past() || std::ranges::none_of(input.weights, &tensor::is_packed)) return;
    judge_ = {context_.limits, context_.ignored};
    last_good_ = last_readable_ = nullptr;
    context_.warn(input.figures.path +
                  ": an older gpudiff recorded the codes and scales of the deleted checkpoints before it, and not "
                  "their weights, so it is not compared with them");
  }

  void audit(std::optional<record> const& stored) {
    is_revised_ = true;
    shared_save const current = window_.next(upcoming_, save_of(judge_.likely_baseline()),
                                             judge_.figures_of(baseline::last_good), previous_step_);
    audit_input const& input = current->input;
    bool const is_newest = upcoming_.size() == 1;
    file_state const now = is_newest || !input.is_readable() ? state_of_files(context_, upcoming_[0]) : file_state{};
    // A file server's clock may be a little ahead.
    bool const may_be_unfinished = is_newest && now.exists && std::abs(now.age_seconds) < context_.settle_seconds;
    if (slipped_away(*current, now, may_be_unfinished)) return;
    forget_undecoded_past(input);
    for (notice const& found : input.notices) outcome_.warn_once(context_, found);

    record entry{.figures = input.figures,
                 .moves = steps(input.figures.tensors.size()),
                 .format = input.format,
                 .stamp = current->stamp,
                 .previous = previous_key_,
                 .holds = input.holds};
    entry.figures.step = input.reached.step ? input.reached.step : step_in_name(file_name_of(entry.figures.path));
    entry.figures.loss = input.reached.loss;
    entry.figures.trainer = trainer_record_of(input);
    entry = judged(entry, *current);
    if (stored && input.is_readable() && stored->figures.digest == entry.figures.digest) {
      if (!entry.lost_baseline.empty() && stored->lost_baseline.empty()) judge_.keep_comparison(entry, *stored);
      entry.is_accepted = stored->is_accepted && !is_beyond_accepting(entry);
    }
    finish_findings(input, entry.findings);
    if (may_be_unfinished && (!input.is_readable() || (!entry.lacks.empty() && entry.descends_from.empty())))
      return take(entry, standing::pending, nullptr);
    if (!entry.lost_baseline.empty()) {
      context_.warn(
          formatted("{}: {} is gone, so it was judged from stored figures; a spike or a stretch of zeros in "
                    "a single tensor could not be seen",
                    entry.figures.path, entry.lost_baseline));
    }
    try_to_accept(entry);
    state_.store(entry, is_extra_);
    take(entry, is_extra_ ? standing::extra : standing::present, current);
  }

  audit_job const& context_;
  state_folder const& state_;
  /// The current checkpoint and those after it.
  std::span<save const> upcoming_;
  bool is_extra_;
  outcome& outcome_;
  window window_;

  run_judge judge_;
  /// Null if it has been deleted.
  shared_save last_good_, last_readable_;
  std::string previous_key_, accepted_key_;
  std::optional<double> previous_step_;
  /// Once one checkpoint is judged anew, the stored verdicts after it no longer hold.
  bool is_revised_ = false;
};

}  // namespace

void walk_run(audit_job const& context, training_run const& run, outcome& result) {
  state_folder const state{context, run};
  keep_own_history(context, state, run.saves);
  walker{context, state, run.saves, false, result}.run();
  for (save const& extra : run.extras) {
    try {
      walker{context, state, {&extra, 1}, true, result}.run();
    } catch (error const& cause) {
      // A final model need not be laid out like the checkpoints, nor have their --root.
      if (cause.code() != errc::unsupported && cause.code() != errc::usage) throw;
      context.warn(cause.what());
      result.add_unread(extra.path);
    }
  }
}

}  // namespace gpudiff::audit
