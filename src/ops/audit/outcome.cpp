#include "ops/audit/outcome.hpp"

#include <algorithm>
#include <cmath>

#include "core/format.hpp"
#include "formats/folder.hpp"
#include "report/sheet.hpp"

namespace gpudiff::audit {

void outcome::add(record const& entry, standing state) {
  double all_moved = 0;
  double all_size = 0;
  for (std::size_t i = 0; i < entry.moves.size(); ++i) {
    tensor_figures const& t = entry.figures.tensors[i];
    if (!entry.moves[i] || !is_fractional(t.type)) continue;
    auto const count = static_cast<double>(t.count());
    double const moved = entry.moves[i]->rmse * entry.moves[i]->rmse * count;
    double const size = t.rms * t.rms * count;
    layer_and_module const place = split_name(t.name);
    by_layer_.add(place.layer, steps_.size(), moved, size);
    by_module_.add(place.module, steps_.size(), moved, size);
    all_moved += moved;
    all_size += size;
  }
  if (!entry.is_good() && state != standing::pending) bad_steps_.push_back(steps_.size());
  steps_.push_back(checkpoint_stem(entry.figures.path));
  if (state == standing::deleted) return;
  bool const is_pending = state == standing::pending;
  checkpoints_.push_back({entry.figures.path, entry.format,
                          is_pending        ? verdict::pending
                          : entry.is_good() ? verdict::good
                                            : verdict::bad,
                          is_pending ? std::vector<finding>{} : entry.findings, std::sqrt(all_moved / all_size)});
}

std::vector<chart> outcome::charts() const {
  std::vector<chart> both{by_layer_.to_chart("Relative change of each layer at each step", steps_, 96),
                          by_module_.to_chart("Drift of each module", steps_, 8)};
  both[1].form = chart::kind::curves;
  for (chart& one : both) one.marked_columns = bad_steps_;
  return both;
}

report outcome::to_report() const {
  value first_bad;
  value last_good;
  array models;
  array findings;
  std::vector<array> checkpoint_rows;
  std::vector<array> finding_rows;
  std::vector<record_list> sheet;
  std::size_t bad = 0;
  for (audited const& entry : checkpoints_) {
    if (entry.verdict == verdict::bad && bad++ == 0) first_bad = entry.path;
    if (entry.verdict == verdict::good && bad == 0) last_good = entry.path;
    models.emplace_back(object{{"path", entry.path},
                               {"format", entry.format ? value{name_of(*entry.format)} : value{}},
                               {"verdict", name_of(entry.verdict)}});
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
  result.check_failed = bad != 0;
  result.mood = bad != 0 ? tone::bad : tone::good;
  bool const is_pending = checkpoints_.back().verdict == verdict::pending;
  std::string const total = counted(checkpoints_.size() - (is_pending ? 1 : 0), "checkpoint");
  result.verdict = bad == 0 ? formatted("Good: no error in {}", total)
                            : formatted("Bad from {}: {}", first_bad.text(),
                                        last_good.is_null() ? "there is no good checkpoint before it"
                                                            : "roll back to " + last_good.text());
  if (bad != 0) result.notes.push_back(formatted("{} of {} failed.", with_commas(bad), total));
  if (is_pending) result.notes.push_back(checkpoints_.back().path + " is still being written, and was not judged.");
  result.data = {{"first_bad", first_bad},
                 {"last_good", last_good},
                 {"models", std::move(models)},
                 {"findings", std::move(findings)}};
  result.tables = {table_of_rows("Findings", {{"checkpoint"}, {"severity"}, {"rule"}, {"tensor"}, {"what was seen"}},
                                 std::move(finding_rows)),
                   table_of_rows("Checkpoints, newest first",
                                 {{"path"}, {"verdict"}, {"moved", cell_style::real}, {"findings", cell_style::count}},
                                 {checkpoint_rows.rbegin(), checkpoint_rows.rend()})};
  result.charts = [made = charts()] { return made; };
  result.sheet = [sheet] {
    return sheet_of_records({"checkpoint", "verdict", "rule", "severity", "tensor", "message"}, sheet);
  };
  return result;
}

}  // namespace gpudiff::audit
