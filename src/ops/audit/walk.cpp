#include "ops/audit/walk.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "core/text.hpp"
#include "formats/runs/series_name.hpp"
#include "io/paths.hpp"
#include "ops/audit/lineage.hpp"
#include "ops/audit/locate_values.hpp"
#include "ops/audit/own_history.hpp"
#include "ops/audit/state.hpp"
#include "ops/audit/window.hpp"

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
  walker(op_context& context, state_folder const& state, std::span<save const> saves, bool is_extra, outcome& result)
      : context_{context},
        task_{context.task()},
        limits_{task_.amount("spike_factor"), task_.amount("magnitude_factor"),
                static_cast<std::uint64_t>(task_.amount("zero_stretch"))},
        state_{state},
        upcoming_{saves},
        is_extra_{is_extra},
        outcome_{result},
        window_{context, limits_} {}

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
    std::string key = state_.key_of(entry.figures.path);
    outcome_.add(entry, state, key);
    previous_key_ = key;
    if (!entry.figures.problem.empty() || state == standing::pending) return;
    previous_step_ = entry.figures.step;
    if (entry.is_good()) {
      bool const is_pardoned = entry.has_error() || !entry.descends_from.empty();
      if (is_pardoned) {
        past_.restart_from(entry);
      } else {
        past_.add(entry);
      }
      if (is_pardoned) accepted_key_ = entry.descends_from.empty() ? key : entry.descends_from;
      last_good_ = files;
      lineage_.reset();
    } else if (lineage_ && entry.descends_from == lineage_->ancestor_key()) {
      lineage_->add(entry);
    } else {
      lineage_.emplace(past_, entry, std::move(key));
    }
    last_readable_ = files;
  }

  [[nodiscard]] bool is_ignored(finding const& found) const {
    return std::ranges::any_of(task_.option("ignore").texts(), [&](std::string const& entry) {
      std::size_t const colon = entry.find(':');
      return canonical_key(entry.substr(0, colon)) == name_of(found.rule) &&
             (colon == std::string::npos || glob_matches(entry.substr(colon + 1), found.tensor.value_or("")));
    });
  }

  [[nodiscard]] record judged(record entry, track const& past, record const* before = nullptr) const {
    entry.findings = past.judge(entry, limits_, before);
    std::erase_if(entry.findings, [&](finding const& found) { return is_ignored(found); });
    if (entry.figures.problem.empty() && !is_ignored({rule::structure, {}, {}}))
      entry.lacks = past_.lacking(entry.holds);
    return entry;
  }

  /// `blank` with its moves from `baseline`, or a note that its files are gone.
  record compared(record blank, measured_save& current, shared_save const& baseline, track const& past) {
    bool const is_compared = window_.compare(current, baseline);
    blank.moves = current.input.moves;
    if (!is_compared && past.last() != nullptr) blank.lost_baseline = file_name_of(past.last()->path);
    return blank;
  }

  record judge_readable(record const& blank, measured_save& current) {
    // Each comparison but the window's own is another read, so none is made twice or in vain.
    std::optional<record> against_good;
    auto const from_good = [&]() -> record const& {
      if (!against_good) against_good = judged(compared(blank, current, last_good_, past_), past_);
      return *against_good;
    };
    auto const is_sound = [&] { return from_good().is_good() && from_good().lost_baseline.empty(); };
    if (!lineage_) return from_good();
    if (!lineage_->may_hide() && current.compared_with.lock() != last_readable_ && is_sound()) return from_good();
    record const moved = compared(blank, current, last_readable_, lineage_->past());
    if (lineage_->is_new_start()) {
      if (is_sound() || !is_new_start(from_good())) return from_good();
      // Training that goes on soundly from a changed model is not blamed for the change, which was reported once.
      record const went_on = judged(moved, past_, &lineage_->tip());
      return went_on.is_good() && blank.figures.digest != lineage_->tip().figures.digest ? went_on : from_good();
    }
    record from_tip = judged(moved, lineage_->past());
    if (!lineage_->surely_leads_to(from_tip, judged(blank, past_), past_.last()) &&
        !lineage_->leads_to(from_tip, from_good(), past_.last()))
      return from_good();
    lineage_->drop_inherited(from_tip.findings);
    from_tip.descends_from = lineage_->ancestor_key();
    return from_tip;
  }

  /// What an earlier audit saw of the same weights still holds, though their baseline is gone.
  void keep_comparison(record& entry, record const& stored) const {
    entry.lost_baseline.clear();
    for (std::size_t i = 0; i < entry.moves.size(); ++i) {
      if (tensor_figures const* const known = find_figures(&stored.figures, entry.figures.tensors[i].name))
        entry.moves[i] = stored.moves[static_cast<std::size_t>(known - stored.figures.tensors.data())];
    }
    if (!entry.descends_from.empty()) return;
    entry = judged(entry, past_, stored.is_good() && lineage_ && lineage_->is_new_start() ? &lineage_->tip() : nullptr);
    for (finding const& found : stored.findings) {
      bool const needs_baseline = found.rule == rule::spike || found.rule == rule::zeroed ||
                                  found.rule == rule::frozen || found.rule == rule::diverged;
      auto const is_same = [&](finding const& other) {
        return other.rule == found.rule && other.tensor == found.tensor;
      };
      if (needs_baseline && std::ranges::none_of(entry.findings, is_same)) entry.findings.push_back(found);
    }
  }

  /// Whether it was deleted or rewritten while it was read, and so is left out.
  bool slipped_away(measured_save const& current, bool is_pending) {
    if (current.input.is_readable()) return false;
    bool const has_changed = window_.has_changed(current);
    if (!has_changed && current.input.problem_may_pass) fail(errc::io, "{}", current.input.figures.problem);
    if (!has_changed || is_pending) return false;
    context_.warn(current.source.path + ": it was deleted or changed during the audit, and was not judged");
    outcome_.add_unread(current.source.path);
    return true;
  }

  [[nodiscard]] bool is_settling() const {
    if (upcoming_.size() != 1) return false;
    file_state const now = state_of_files(context_, upcoming_[0]);
    // A file server's clock may be a little ahead.
    return now.exists && std::abs(now.age_seconds) < task_.amount("settle");
  }

  void audit(std::optional<record> const& stored) {
    is_revised_ = true;
    shared_save const& before = lineage_ && lineage_->may_hide() ? last_readable_ : last_good_;
    shared_save const current = window_.next(upcoming_, before, past_.last(), previous_step_);
    audit_input const& input = current->input;
    bool const may_be_unfinished = is_settling();
    if (slipped_away(*current, may_be_unfinished)) return;
    for (notice const& found : input.notices) outcome_.warn_once(context_, found);

    record entry{.figures = input.figures,
                 .moves = steps(input.figures.tensors.size()),
                 .format = input.format,
                 .stamp = current->stamp,
                 .previous = previous_key_,
                 .holds = input.holds};
    entry.figures.step = input.reached.step ? input.reached.step : step_in_name(file_name_of(entry.figures.path));
    entry.figures.loss = input.reached.loss;
    entry = input.is_readable() ? judge_readable(entry, *current) : judged(entry, past_);
    if (stored && input.is_readable() && stored->figures.digest == entry.figures.digest) {
      if (!entry.lost_baseline.empty() && stored->lost_baseline.empty()) keep_comparison(entry, *stored);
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

  op_context& context_;
  job const& task_;
  thresholds limits_;
  state_folder const& state_;
  /// The current checkpoint and those after it.
  std::span<save const> upcoming_;
  bool is_extra_;
  outcome& outcome_;
  window window_;

  track past_;
  /// Of the latest bad checkpoint, until a good one follows.
  std::optional<lineage> lineage_;
  /// Null if it has been deleted.
  shared_save last_good_, last_readable_;
  std::string previous_key_, accepted_key_;
  std::optional<double> previous_step_;
  /// Once one checkpoint is judged anew, the stored verdicts after it no longer hold.
  bool is_revised_ = false;
};

}  // namespace

void walk_run(op_context& context, training_run const& run, outcome& result) {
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
