#include "audit/monitoring.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <map>
#include <set>

#include "audit/rules/finding.hpp"
#include "core/format.hpp"
#include "formats/folders/folder.hpp"

namespace gpudiff::audit {
namespace {

bool has_verdict(value const& model, verdict wanted) { return model["verdict"].text() == name_of(wanted); }

std::map<std::string, array> models_by_run(object const& data) {
  std::map<std::string, array> runs;
  for (value const& model : data["models"].items()) runs[model["run"].text()].push_back(model);
  return runs;
}

std::set<std::string> stale_checkpoints(object const& data) {
  std::set<std::string> paths;
  for (value const& found : data["findings"].items()) {
    if (found["rule"].text() == name_of(rule::stale) && found["severity"].text() == name_of(severity::error))
      paths.insert(found["checkpoint"].text());
  }
  return paths;
}

void add_gauges_of_run(object const& data, value const& run, array const& models, std::set<std::string> const& stale,
                       std::optional<double> age, std::vector<gauge>& gauges) {
  auto const has_error = [&](value const& model) {
    return has_verdict(model, verdict::bad) || stale.contains(model["path"].text());
  };
  object const labels{{"run", run["path"]}};
  auto const add = [&](std::string const& name, char const* help, double number) {
    gauges.push_back({"gpudiff_audit_" + name, help, labels, number});
  };
  for (verdict const kind : {verdict::good, verdict::bad, verdict::pending}) {
    add("checkpoints", "The run's checkpoints, by verdict.",
        static_cast<double>(
            std::ranges::count_if(models, [&](value const& model) { return has_verdict(model, kind); })));
    gauges.back().labels.add("verdict", name_of(kind));
  }
  auto const last_good =
      std::ranges::find_if(models, [&](value const& model) { return model["path"].text() == run["last_good"].text(); });
  add("good", "1 if checkpoints were judged and the run has no error.",
      last_good != models.end() && std::ranges::none_of(models, has_error) ? 1 : 0);
  add("unread", "The parts of the audit's inputs that were not read.",
      static_cast<double>(data["unread"].items().size()));
  if (last_good == models.end()) return;
  if (auto const step = (*last_good)["step"].if_number()) add("last_good_step", "The step to roll back to.", *step);
  if (!age) return;
  double const now = std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
  add("last_good_timestamp_seconds", "When the last good checkpoint was saved.", std::round(now - *age));
  add("last_good_age_seconds", "Its age at the time of the audit.", std::floor(std::max(0.0, *age)));
}

std::vector<test_case> cases_of_checkpoints(object const& data) {
  std::map<std::string, test_case> by_path;
  for (severity const level : {severity::error, severity::warning}) {
    for (value const& found : data["findings"].items()) {
      if (found["severity"].text() != name_of(level)) continue;
      test_case& own = by_path[found["checkpoint"].text()];
      if (level == severity::error) own.ending = test_case::outcome::failed;
      own.lines.push_back(formatted("{}: {}{}", found["rule"].text(),
                                    found["tensor"].is_null() ? "" : found["tensor"].text() + ": ",
                                    found["message"].text()));
    }
  }
  std::vector<test_case> cases;
  for (value const& model : data["models"].items()) {
    test_case& own = cases.emplace_back(by_path[model["path"].text()]);
    own.group = model["run"].text();
    own.name = model["path"].text();
    if (has_verdict(model, verdict::bad) && own.ending != test_case::outcome::failed) {
      own.ending = test_case::outcome::failed;
      own.lines.insert(own.lines.begin(), "it descends from " + model["descends_from"].text());
    } else if (has_verdict(model, verdict::pending) && own.ending != test_case::outcome::failed) {
      own.ending = test_case::outcome::skipped;
      own.lines = {"it is still being written"};
    }
  }
  return cases;
}

std::vector<chart> loss_charts(object const& data) {
  std::vector<chart> charts;
  std::map<std::string, array> models = models_by_run(data);
  for (value const& run : data["runs"].items()) {
    chart loss{.title = data["runs"].items().size() == 1 ? "Loss" : "Loss of " + run["path"].text(),
               .form = chart::kind::linear_curves,
               .rows = {"training", "evaluation"},
               .values = {{}, {}}};
    for (value const& model : models[run["path"].text()]) {
      if (has_verdict(model, verdict::bad)) loss.marked_columns.push_back(loss.columns.size());
      loss.columns.push_back(checkpoint_stem(model["path"].text()));
      loss.values[0].push_back(model["loss"].if_number().value_or(std::nan("")));
      loss.values[1].push_back(model["eval_loss"].if_number().value_or(std::nan("")));
    }
    for (std::ptrdiff_t row = 1; row >= 0; --row) {
      if (!std::ranges::all_of(loss.values[row], [](double x) { return std::isnan(x); })) continue;
      loss.rows.erase(loss.rows.begin() + row);
      loss.values.erase(loss.values.begin() + row);
    }
    if (!loss.rows.empty()) charts.push_back(std::move(loss));
  }
  return charts;
}

}  // namespace

void add_monitoring(report& result, std::function<std::optional<double>(std::string const&)> const& age_of) {
  auto const data = std::make_shared<object const>(result.data);
  std::vector<gauge> gauges;
  std::map<std::string, array> models = models_by_run(*data);
  std::set<std::string> const stale = stale_checkpoints(*data);
  for (value const& run : result.data["runs"].items())
    add_gauges_of_run(*data, run, models[run["path"].text()], stale,
                      run["last_good"].is_null() ? std::nullopt : age_of(run["last_good"].text()), gauges);
  result.gauges = [gauges] { return gauges; };
  result.cases = [data] { return cases_of_checkpoints(*data); };
  result.charts = [data, others = result.charts] {
    std::vector<chart> charts = others();
    for (chart& loss : loss_charts(*data)) charts.push_back(std::move(loss));
    return charts;
  };
}

}  // namespace gpudiff::audit
