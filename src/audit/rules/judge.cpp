#include "audit/rules/judge.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace gpudiff::audit {

void run_judge::add(record const& entry, std::string const& key) {
  is_decoded_ = entry.is_decoded;
  if (!entry.is_good() && lineage_ && entry.descends_from == lineage_->ancestor_key()) return lineage_->add(entry);
  lineage_.reset();
  if (!entry.is_good()) {
    lineage_.emplace(past_, entry, key);
  } else if (entry.is_pardoned() || entry.has_recovered) {
    past_.restart_from(entry);
  } else {
    past_.add(entry);
  }
}

checkpoint_figures const* run_judge::figures_of(baseline which) const {
  return which == baseline::latest && lineage_ ? lineage_->past().last() : past_.last();
}

baseline run_judge::likely_baseline() const {
  return lineage_ && lineage_->needs_comparison_with_latest() ? baseline::latest : baseline::last_good;
}

std::variant<record, baseline> run_judge::decide(record const& blank, comparisons const& read) const {
  if (!blank.figures.problem.empty()) return judged(blank, past_);
  std::optional<record> from_good;
  if (read.with_last_good) from_good = judged(*read.with_last_good, past_);
  bool const is_sound = from_good && from_good->is_good() && from_good->lost_baseline.empty();
  if (!lineage_ || (likely_baseline() == baseline::last_good && !read.is_latest_at_hand)) {
    if (!from_good) return baseline::last_good;
    if (!lineage_ || is_sound) return std::move(*from_good);
  }
  if (!read.with_latest) return baseline::latest;
  if (lineage_->is_new_start()) {
    if (!from_good) return baseline::last_good;
    if (is_sound || !is_new_start(*from_good)) return *from_good;
    // Training that goes on soundly from a changed model is not blamed for the change, which was reported once.
    record const went_on = judged(*read.with_latest, past_, &lineage_->latest());
    return went_on.is_good() && blank.figures.digest != lineage_->latest().figures.digest ? went_on : *from_good;
  }
  record from_latest = judged(*read.with_latest, lineage_->past());
  if (!lineage_->surely_leads_to(from_latest, judged(blank, past_), past_)) {
    if (!from_good) return baseline::last_good;
    if (!lineage_->leads_to(from_latest, *from_good, past_.last())) return *from_good;
  }
  from_latest.has_recovered = !from_latest.has_error() && lineage_->may_have_healed(blank.figures) &&
                              past_.losses().is_as_good_as_before(blank.figures);
  if (from_latest.has_recovered) return from_latest;
  lineage_->drop_inherited(from_latest.findings);
  from_latest.descends_from = lineage_->ancestor_key();
  return from_latest;
}

void run_judge::keep_comparison(record& entry, record const& stored) const {
  entry.lost_baseline.clear();
  for (std::size_t i = 0; i < entry.moves.size(); ++i) {
    if (tensor_figures const* const known = find_figures(&stored.figures, entry.figures.tensors[i].name))
      entry.moves[i] = stored.moves[static_cast<std::size_t>(known - stored.figures.tensors.data())];
  }
  if (!entry.descends_from.empty() || entry.has_recovered) return;
  entry =
      judged(entry, past_, stored.is_good() && lineage_ && lineage_->is_new_start() ? &lineage_->latest() : nullptr);
  for (finding const& found : stored.findings) {
    bool const needs_baseline = found.rule == rule::spike || found.rule == rule::zeroed || found.rule == rule::frozen ||
                                found.rule == rule::diverged || found.rule == rule::moments ||
                                found.rule == rule::stalled;
    auto const is_same = [&](finding const& other) { return other.rule == found.rule && other.tensor == found.tensor; };
    if (needs_baseline && std::ranges::none_of(entry.findings, is_same)) entry.findings.push_back(found);
  }
}

bool run_judge::is_ignored(finding const& found) const {
  return std::ranges::any_of(ignored_, [&](std::string const& entry) {
    std::size_t const colon = entry.find(':');
    return canonical_key(entry.substr(0, colon)) == name_of(found.rule) &&
           (colon == std::string::npos || glob_matches(entry.substr(colon + 1), found.tensor.value_or("")));
  });
}

record run_judge::judged(record entry, track const& past, record const* before) const {
  entry.findings = past.judge(entry, limits_, before);
  std::erase_if(entry.findings, [&](finding const& found) { return is_ignored(found); });
  if (entry.figures.problem.empty() && !is_ignored({rule::structure, {}, {}})) entry.lacks = past_.lacking(entry.holds);
  return entry;
}

}  // namespace gpudiff::audit
