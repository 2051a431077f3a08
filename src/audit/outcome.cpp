#include "audit/outcome.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

#include "core/format.hpp"
#include "core/text.hpp"
#include "formats/folders/folder.hpp"
#include "io/paths.hpp"
#include "report/sheet.hpp"

namespace gpudiff::audit {

double outcome::add_to_charts(record const& entry, standing state) {
  double all_moved = 0;
  double all_size = 0;
  for (std::size_t i = 0; i < entry.moves.size(); ++i) {
    tensor_figures const& t = entry.figures.tensors[i];
    if (!entry.moves[i] || !is_fractional(t.type) || entry.holds.beside.contains(t.name)) continue;
    auto const count = static_cast<double>(t.count());
    double const moved = entry.moves[i]->rmse * entry.moves[i]->rmse * count;
    double const size = t.rms * t.rms * count;
    layer_and_module const place = split_name(t.name);
    double const shown =
        (t.nan != 0 || t.has_positive_infinity) && !is_listed_as("observers", t.name) ? chart::not_finite : moved;
    by_layer_.add(place.layer, steps_.size(), shown, size);
    by_module_.add(place.module, steps_.size(), shown, size);
    all_moved += moved;
    all_size += size;
  }
  if (!entry.is_good() && state != standing::pending) bad_steps_.push_back(steps_.size());
  steps_.push_back(checkpoint_stem(entry.figures.path));
  return std::sqrt(all_moved / all_size);
}

void outcome::begin_run(std::string path) {
  runs_.push_back({std::move(path)});
  ancestors_.clear();
  good_places_.clear();
}

void outcome::add(record const& entry, standing state, std::string const& key) {
  std::string const& path = entry.figures.path;
  double const moved = state == standing::extra ? std::nan("") : add_to_charts(entry, state);
  auto const cause = std::ranges::find_if(entry.findings, &finding::is_error);
  if (cause != entry.findings.end()) ancestors_.try_emplace(key, ancestor{path, *cause});
  if (state != standing::deleted) add_checkpoint(entry, state, moved);
  if (state == standing::extra || state == standing::pending) return;

  // A second error, such as a burst in the weights, dates the event by itself.
  bool const has_one_error = std::ranges::count_if(entry.findings, &finding::is_error) == 1;
  if (state == standing::present && has_one_error && !entry.is_accepted) trace_back(ancestors_.at(key));
  if (!entry.is_good() || entry.is_accepted) {
    good_places_.clear();
  } else {
    good_places_.emplace_back(state == standing::present ? std::optional{checkpoints_.size() - 1} : std::nullopt,
                              steps_.size() - 1);
  }
}

void outcome::trace_back(ancestor& source) {
  std::size_t const last = checkpoints_.size() - 1;
  auto const rise = std::span{good_places_}.last(std::min(source.cause.saves_earlier, good_places_.size()));
  auto const kept = std::ranges::find_if(rise, [](auto const& place) { return place.first.has_value(); });
  if (kept == rise.end()) return;
  for (std::size_t column = rise[0].second; column + 1 < steps_.size(); ++column) bad_steps_.push_back(column);

  std::size_t const onset = kept->first.value_or(last);
  source.cause.message = formatted(
      "{}, and at {} {}", source.cause.rule == rule::diverged ? "its loss has begun to rise" : "the fault has begun",
      checkpoint_stem(source.path), source.cause.message);
  source.path = checkpoints_[onset].path;
  checkpoints_[onset].findings.push_back(source.cause);
  std::erase_if(checkpoints_[last].findings, std::mem_fn(&finding::is_error));
  for (std::size_t i = onset; i <= last; ++i) {
    checkpoints_[i].verdict = verdict::bad;
    if (i != onset) add_descendant(source, i);
  }
  audited_run& run = runs_.back();
  if (run.first_bad.text() != checkpoints_[last].path) return;
  run.first_bad = source.path;
  bool const has_earlier = onset > 0 && checkpoints_[onset - 1].run == checkpoints_[onset].run;
  run.last_good = has_earlier ? value{checkpoints_[onset - 1].path} : value{};
}

void outcome::add_checkpoint(record const& entry, standing state, double moved) {
  std::string const& path = entry.figures.path;
  audit::verdict const judged = state == standing::pending ? verdict::pending
                                : entry.is_good()          ? verdict::good
                                                           : verdict::bad;
  places_.emplace(path, checkpoints_.size());
  checkpoints_.push_back({path, entry.format, judged, entry.findings, moved, entry.figures.step, entry.figures.loss,
                          entry.figures.trainer.evaluation_loss, runs_.size() - 1, entry.is_accepted,
                          entry.has_recovered});
  if (judged == verdict::pending) return checkpoints_.back().findings.clear();
  if (entry.is_accepted) std::erase_if(checkpoints_.back().findings, std::mem_fn(&finding::is_error));
  if (auto const source = ancestors_.find(entry.descends_from); source != ancestors_.end() && !entry.is_accepted)
    add_descendant(source->second, checkpoints_.size() - 1);
  unread_.insert(entry.holds.unread.begin(), entry.holds.unread.end());
  if (!entry.lost_baseline.empty()) add_unread(entry.lost_baseline + " (deleted baseline)");
  audited_run& run = runs_.back();
  if (run.first_bad.is_null() && judged == verdict::bad) run.first_bad = path;
  if (run.first_bad.is_null() && state != standing::extra) run.last_good = path;
}

void outcome::add_descendant(ancestor& source, std::size_t descendant) {
  checkpoints_[descendant].descends_from = source.path;
  if (source.descendants++ == 0) {
    source.first_descendant = descendant;
    checkpoints_[descendant].findings.insert(checkpoints_[descendant].findings.begin(), {source.cause.rule, {}, {}});
  }
  checkpoints_[source.first_descendant].findings[0].message = formatted(
      "{} from {}, which is bad ({}{}); if that was on purpose, use --accept",
      source.descendants == 1 ? "it descends"
                              : formatted("it and {} descend", counted(source.descendants - 1, "later checkpoint")),
      source.path, source.cause.tensor ? *source.cause.tensor + ": " : "", source.cause.message);
}

void outcome::add_stale(std::string const& path, std::string const& limit) {
  auto const found = places_.find(path);
  if (found == places_.end()) return;
  checkpoints_[found->second].findings.push_back(
      {rule::stale, {}, formatted("it is the newest checkpoint, and is older than {}", limit)});
  stale_.push_back(formatted("{} is older than {}", path, limit));
}

void outcome::warn_once(audit_job const& context, notice const& found) {
  if (warned_.insert(found.text).second) context.warn(found.message());
}

bool outcome::is_named_for_accepting(std::string const& path) {
  auto const matches = [&](std::string pattern) {
    if (pattern.ends_with('/')) pattern.pop_back();
    return glob_matches(pattern, path) || glob_matches("*/" + pattern, "/" + path) || pattern == checkpoint_stem(path);
  };
  std::erase_if(unmatched_accepts_, matches);
  return std::ranges::any_of(accepts_, matches);
}

std::vector<chart> outcome::charts() const {
  std::vector<chart> both{by_layer_.to_chart("Relative change of each layer at each step", steps_, 96),
                          by_module_.to_chart("Drift of each module", steps_, 8)};
  both[1].form = chart::kind::curves;
  for (chart& one : both) one.marked_columns = bad_steps_;
  return both;
}

outcome::audited_run const& outcome::leading_run() const {
  auto const bad = std::ranges::find_if(runs_, [](audited_run const& run) { return !run.first_bad.is_null(); });
  return bad != runs_.end() ? *bad : runs_[0];
}

object outcome::describe(audited const& entry) const {
  bool const is_whole = entry.step && std::abs(*entry.step) < 0x1p53 && std::floor(*entry.step) == *entry.step;
  object model{{"path", entry.path},
               {"format", entry.format ? value{name_of(*entry.format)} : value{}},
               {"verdict", name_of(entry.verdict)},
               {"step", is_whole ? value{static_cast<std::int64_t>(*entry.step)} : value{entry.step}},
               {"moved", entry.moved},
               {"loss", entry.loss},
               {"eval_loss", entry.evaluation_loss},
               {"run", runs_[entry.run].path}};
  if (entry.is_accepted) model.add("accepted", true);
  if (entry.has_recovered) model.add("recovered", true);
  if (!entry.descends_from.empty()) model.add("descends_from", entry.descends_from);
  return model;
}

void outcome::add_headline(report& result) const {
  auto const count = [&](verdict wanted) {
    return static_cast<std::size_t>(std::ranges::count(checkpoints_, wanted, &audited::verdict));
  };
  std::size_t const bad = count(verdict::bad);
  std::size_t const judged = bad + count(verdict::good);
  std::string const total =
      counted(judged, "checkpoint") + (runs_.size() > 1 ? " of " + counted(runs_.size(), "run") : "");
  result.check_failed = bad != 0 || !stale_.empty();
  result.mood = result.check_failed ? tone::bad : judged == 0 ? tone::neutral : tone::good;
  if (bad != 0) {
    audited_run const& run = leading_run();
    result.verdict = formatted(
        "Bad from {}: {}", run.first_bad.text(),
        run.last_good.is_null() ? "there is no good checkpoint before it" : "roll back to " + run.last_good.text());
    result.notes.push_back(formatted("{} of {} failed.", with_commas(bad), total));
  } else if (!stale_.empty()) {
    result.verdict = "Stale: " + join_some(stale_);
  } else {
    result.verdict = judged == 0 ? "Nothing was judged: no checkpoint is complete" : "Good: no error in " + total;
  }
  std::size_t warnings = 0;
  for (audited const& entry : checkpoints_)
    warnings +=
        entry.findings.size() - static_cast<std::size_t>(std::ranges::count_if(entry.findings, &finding::is_error));
  if (warnings != 0) result.verdict += "; " + counted(warnings, "warning");
  if (!unread_.empty()) result.verdict += "; not read: " + join_some({unread_.begin(), unread_.end()});
  for (audited const& entry : checkpoints_) {
    if (entry.verdict == verdict::pending)
      result.notes.push_back(entry.path + " is still being written, and was not judged.");
    if (entry.has_recovered) result.notes.push_back(entry.path + " has recovered: its loss is as good as before.");
    if (entry.is_accepted) result.notes.push_back(entry.path + " was accepted as intended.");
  }
}

report outcome::to_report() const {
  array models;
  array findings;
  std::vector<array> checkpoint_rows;
  std::vector<array> finding_rows;
  std::vector<record_list> sheet;
  for (audited const& entry : checkpoints_) {
    models.emplace_back(describe(entry));
    checkpoint_rows.push_back({entry.path, name_of(entry.verdict), entry.moved, entry.findings.size()});
    array own;
    for (finding const& found : entry.findings) {
      std::string_view const level = name_of(severity_of(found.rule));
      own.emplace_back(object{{"rule", name_of(found.rule)},
                              {"severity", level},
                              {"checkpoint", entry.path},
                              {"tensor", found.tensor},
                              {"message", found.message}});
      finding_rows.push_back({checkpoint_stem(entry.path), level, name_of(found.rule), found.tensor, found.message});
    }
    findings.insert(findings.end(), own.begin(), own.end());
    sheet.push_back(
        {own.empty() ? array{object{}} : own, {{"checkpoint", entry.path}, {"verdict", name_of(entry.verdict)}}});
  }
  std::stable_partition(finding_rows.begin(), finding_rows.end(),
                        [](array const& row) { return row[1].text() == name_of(severity::error); });

  report result;
  add_headline(result);
  array runs;
  std::vector<array> run_rows;
  for (audited_run const& run : runs_) {
    runs.emplace_back(object{{"path", run.path}, {"first_bad", run.first_bad}, {"last_good", run.last_good}});
    run_rows.push_back({run.path, run.first_bad, run.last_good});
  }
  result.data = {{"first_bad", leading_run().first_bad},
                 {"last_good", leading_run().last_good},
                 {"runs", std::move(runs)},
                 {"models", std::move(models)},
                 {"findings", std::move(findings)},
                 {"unread", array(unread_.begin(), unread_.end())}};
  result.tables = {table_of_rows("Findings", {{"checkpoint"}, {"severity"}, {"rule"}, {"tensor"}, {"what was seen"}},
                                 std::move(finding_rows)),
                   table_of_rows("Checkpoints, newest first",
                                 {{"path"}, {"verdict"}, {"moved", cell_style::real}, {"findings", cell_style::count}},
                                 {checkpoint_rows.rbegin(), checkpoint_rows.rend()})};
  result.tables.back().caption =
      "Moved is how far a checkpoint is from the one that it was compared with, as a share of the size of its weights.";
  if (runs_.size() > 1)
    result.tables.insert(result.tables.begin(),
                         table_of_rows("Runs", {{"path"}, {"first bad"}, {"last good"}}, std::move(run_rows)));
  result.tables_above_charts = result.tables.size() - 1;
  result.charts = [made = charts()] { return made; };
  result.sheet = [sheet] {
    return sheet_of_records({"checkpoint", "verdict", "rule", "severity", "tensor", "message"}, sheet);
  };
  return result;
}

}  // namespace gpudiff::audit
