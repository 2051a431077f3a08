#include "ops/audit/walk.hpp"

#include <algorithm>
#include <chrono>
#include <map>
#include <set>
#include <utility>

#include "align/pairing.hpp"
#include "core/text.hpp"
#include "formats/run_folder.hpp"
#include "ops/audit/locate_values.hpp"
#include "ops/audit/measure.hpp"
#include "ops/audit/state.hpp"

namespace gpudiff::audit {
namespace {

using shared_input = std::shared_ptr<audit_input>;

/// Windows overlap by one, so a run is read 1 + 1/15 times.
constexpr std::size_t window_size = 16;

bool was_modified_lately(store const& inputs, std::string const& path) {
  auto const since = std::chrono::system_clock::now().time_since_epoch() - std::chrono::minutes{10};
  std::vector<std::string> files = files_under(inputs, path);
  files.push_back(path);
  return std::any_of(files.begin(), files.end(), [&](std::string const& file) {
    return std::chrono::nanoseconds{inputs.status(file).value_or(file_status{}).modified_ns} > since;
  });
}

/// Whether its errors are all of a kind that training can go on from, such as a grown vocabulary or a reset layer.
bool is_new_start(std::vector<finding> const& findings) {
  return std::all_of(findings.begin(), findings.end(), [](finding const& f) {
    return !f.is_error() || f.rule == rule::structure || f.rule == rule::spike;
  });
}

std::vector<std::string> names_in(checkpoint_figures const* figures) {
  std::vector<std::string> names;
  if (figures == nullptr) return names;
  for (tensor_figures const& t : figures->tensors) names.push_back(t.name);
  return names;
}

class walker {
 public:
  walker(op_context& context, std::vector<std::string> const& present)
      : context_{context},
        task_{context.task()},
        limits_{task_.amount("spike_factor"), task_.amount("magnitude_factor"),
                static_cast<std::uint64_t>(task_.amount("zero_stretch"))},
        state_{context, present[0]},
        paths_{state_.with_deleted(present)},
        present_{present.begin(), present.end()} {
    state_.clear_leftovers(present);
  }

  outcome run() {
    for (std::size_t i = 0; i < paths_.size(); ++i) {
      if (!reuse(i) && present_.contains(paths_[i])) audit(i);
    }
    return std::move(outcome_);
  }

 private:
  bool reuse(std::size_t i) {
    bool const is_present = present_.contains(paths_[i]);
    std::optional<record> const stored = is_present && diverged_ ? std::nullopt : state_.load(paths_[i]);
    if (!stored || (is_present && (stored->stamp != state_.stamp_of(paths_[i]) || stored->previous != previous_key_)))
      return false;
    accept(*stored, is_present ? outcome::standing::present : outcome::standing::deleted, nullptr);
    return true;
  }

  void accept(record const& entry, outcome::standing standing, shared_input const& opened) {
    outcome_.add(entry, standing);
    previous_key_ = state_.key_of(entry.figures.path);
    if (entry.is_good()) past_.add(entry.figures, entry.moves);
    new_start_ = nullptr;
    if (standing != outcome::standing::present || !is_new_start(entry.findings) || !entry.figures.problem.empty())
      return;
    (entry.is_good() ? last_good_ : new_start_) =
        opened ? opened : std::make_shared<audit_input>(audit_input{entry.figures});
  }

  /// A baseline that came from stored records is opened when it is first needed.
  void reopen(shared_input& baseline) {
    if (!baseline || !baseline->indexes.empty()) return;
    audit_input opened = open_audit_input(context_, baseline->figures.path, names_in(&baseline->figures));
    if (!opened.is_readable() || opened.weights.size() != baseline->figures.tensors.size()) {
      baseline = nullptr;
      return;
    }
    opened.figures = std::move(baseline->figures);
    *baseline = std::move(opened);
  }

  void fill_window(std::size_t first) {
    reopen(last_good_);
    std::vector<audit_input*> members;
    if (last_good_) members.push_back(last_good_.get());
    std::size_t const known = members.size();
    shared_input before = last_good_;
    std::vector<std::string> usual_names = names_in(past_.last());
    std::uint64_t bytes = 0;
    std::optional<double> previous_step = past_.last() != nullptr ? past_.last()->step : std::nullopt;
    for (std::size_t i = first; i < paths_.size(); ++i) {
      if (!present_.contains(paths_[i])) continue;
      for (std::string const& file : files_under(context_.inputs(), task_.resolve(paths_[i])))
        bytes += context_.inputs().status(file).value_or(file_status{}).size;
      if (members.size() == window_size) continue;
      context_.runner().watcher().throw_if_stopped();
      std::string stamp = state_.stamp_of(paths_[i]);  // Before the read, so that a change during it shows later.
      window_[i] = {std::make_shared<audit_input>(open_audit_input(context_, paths_[i], usual_names)), nullptr,
                    std::move(stamp)};
      members.push_back(window_[i].subject.get());
      audit_input& added = *members.back();
      recording_failure(added, [&] {
        added.reached = read_progress(context_.inputs(), task_.resolve(paths_[i]), added.indexes, previous_step);
      });
      previous_step = added.reached.step;
      if (usual_names.empty()) usual_names = names_of(members.back()->weights);
    }
    context_.runner().expect(bytes);
    measure(context_, members, known);
    for (auto& [position, slot] : window_) {
      slot.compared_with = before;
      slot.subject->figures.step = slot.subject->reached.step;
      slot.subject->figures.loss = slot.subject->reached.loss;
      if (slot.subject->is_readable() || slot.subject->problem_may_pass) before = slot.subject;
    }
  }

  struct window_slot {
    shared_input subject;
    /// What its `moves` are from.
    shared_input compared_with;
    std::string stamp;
  };

  std::vector<finding> judge_against(window_slot& slot, shared_input const& baseline,
                                     checkpoint_figures const* structure) {
    audit_input& current = *slot.subject;
    if (current.is_readable() && !baseline) current.moves.assign(current.weights.size(), std::nullopt);
    if (current.is_readable() && baseline) {
      if (std::exchange(slot.compared_with, baseline) != baseline)
        measure(context_, std::array{baseline.get(), &current}, 2);
      find_zero_runs(*baseline, current, limits_);
    }
    std::vector<finding> findings = judge(current.figures, structure, current.moves, past_, limits_);
    std::erase_if(findings, [&](finding const& found) { return is_ignored(found); });
    return findings;
  }

  [[nodiscard]] bool is_ignored(finding const& found) const {
    std::vector<std::string> const entries = task_.option("ignore").texts();
    return std::any_of(entries.begin(), entries.end(), [&](std::string const& entry) {
      std::size_t const colon = entry.find(':');
      return canonical_key(entry.substr(0, colon)) == name_of(found.rule) &&
             (colon == std::string::npos || glob_matches(entry.substr(colon + 1), found.tensor.value_or("")));
    });
  }

  /// A checkpoint where everything is NaN needs neither 60,000 findings nor a second read.
  static void finish_findings(audit_input const& current, std::vector<finding>& findings) {
    constexpr std::size_t most_located = 20;
    constexpr std::size_t most_listed = 500;
    std::map<rule, std::size_t> per_rule;
    std::erase_if(findings, [&](finding& found) {
      if (per_rule[found.rule] < most_located) locate_culprits(current, found);
      return ++per_rule[found.rule] > most_listed;
    });
    for (auto const& [broken, count] : per_rule) {
      if (count > most_listed)
        findings.push_back({broken, {}, formatted("the same holds for {} more", with_commas(count - most_listed))});
    }
  }

  void audit(std::size_t i) {
    diverged_ = true;
    if (!window_.contains(i)) fill_window(i);
    window_slot slot = std::move(window_.extract(i).mapped());
    audit_input const& current = *slot.subject;
    record entry{.figures = {},
                 .findings = judge_against(slot, last_good_, past_.last()),
                 .stamp = slot.stamp,
                 .previous = previous_key_};
    entry.moves = current.moves;
    if (!entry.is_good() && is_new_start(entry.findings)) reopen(new_start_);
    // Training that goes on soundly from a changed model is not blamed for the change, which was reported once.
    if (new_start_ && !entry.is_good() && is_new_start(entry.findings)) {
      record const second{.figures = {}, .findings = judge_against(slot, new_start_, &new_start_->figures)};
      if (second.is_good() && current.figures.digest != new_start_->figures.digest) {
        entry.findings = second.findings;
        entry.moves = current.moves;
      }
    }
    finish_findings(current, entry.findings);
    entry.figures = current.figures;
    entry.format = current.format;
    bool const is_pending = i + 1 == paths_.size() && !current.is_readable() &&
                            was_modified_lately(context_.inputs(), task_.resolve(paths_[i]));
    if (!is_pending && !current.problem_may_pass) state_.store(entry);
    accept(entry, is_pending ? outcome::standing::pending : outcome::standing::present, slot.subject);
  }

  op_context& context_;
  job const& task_;
  thresholds limits_;
  state_folder state_;
  std::vector<std::string> paths_;
  std::set<std::string> present_;

  history past_;
  outcome outcome_;
  std::map<std::size_t, window_slot> window_;
  /// The newest good checkpoint that still exists, and the one just before the current if training may go on from it.
  shared_input last_good_;
  shared_input new_start_;
  std::string previous_key_;
  /// Once one checkpoint is audited anew, the stored verdicts after it no longer hold.
  bool diverged_ = false;
};

}  // namespace

outcome walk_run(op_context& context, std::vector<std::string> const& checkpoints) {
  return walker{context, checkpoints}.run();
}

}  // namespace gpudiff::audit
