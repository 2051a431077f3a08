#include "audit/runs/plan_runs.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "audit/runs/run_ends.hpp"
#include "audit/runs/series_name.hpp"
#include "core/text.hpp"
#include "formats/checkpoint_files.hpp"
#include "io/paths.hpp"

namespace gpudiff::audit {
namespace {

class run_planner {
 public:
  explicit run_planner(audit_job const& context) : files_{*context.files}, task_{context} {}

  audit_plan plan() {
    std::vector<std::string> given = task_.inputs;
    // A shell sorts step-1000 before step-900.
    if (std::is_sorted(given.begin(), given.end())) sort_naturally(given);
    for (std::string const& input : given) {
      std::string const path = task_.resolve(input);
      if (!files_.status(path)) fail(errc::io, "{}: there is no such file or folder", path);
      run_listing listing = files_.is_folder(path) ? list_runs(files_, path, input) : run_listing{};
      if (listing.runs.empty()) {
        if (given.size() == 1 && checkpoint_files_under(files_, path).empty() && !names_a_step(file_name_of(path)))
          fail(errc::usage, "{}: there are no checkpoints in this folder", path);
        named_.push_back(input);
        continue;
      }
      add_named();
      add(std::move(listing.runs));
      plan_.unread.insert(plan_.unread.end(), listing.unread.begin(), listing.unread.end());
    }
    add_named();
    name_runs();
    return std::move(plan_);
  }

 private:
  /// Each goes on from an earlier input's run if its steps do, or if that was a lone model such as the base.
  void add(std::vector<training_run> runs) {
    ++inputs_;
    for (training_run& run : runs) {
      auto const is_of_earlier_input = [&](run_ends::end const& end, double /*gap*/) {
        return plan_.runs[end.number].input != inputs_;
      };
      std::size_t number = ends_.first_before(run, is_of_earlier_input).value_or(plan_.runs.size());
      if (runs.size() == 1 && !bases_.empty()) number = std::min(number, *bases_.begin());
      if (number == plan_.runs.size()) {
        if (run.saves.size() == 1 && !names_a_step(file_name_of(run.saves[0].path))) bases_.insert(number);
        plan_.runs.push_back({std::move(run), inputs_});
      } else {
        bases_.erase(number);
        append_run(plan_.runs[number], std::move(run));
        plan_.runs[number].input = inputs_;
      }
      ends_.note(number, plan_.runs[number]);
    }
  }

  void name_runs() {
    std::map<std::string, std::size_t> runs_in_folder;
    for (planned_run const& run : plan_.runs) ++runs_in_folder[parent_of(run.saves[0].path)];
    for (planned_run& run : plan_.runs) {
      std::string const folder = parent_of(run.saves[0].path);
      std::string const pattern = run.variant.empty() ? pattern_of(file_name_of(run.saves[0].path)) : run.variant;
      run.path = runs_in_folder[folder] > 1 ? join_path(folder, replace_all(pattern, "#", "*"))
                 : folder.empty()           ? "."
                                            : folder;
    }
  }

  /// Checkpoints that were named one by one are a run in that order, unless they are several series.
  void add_named() {
    if (named_.empty()) return;
    std::map<std::string, std::vector<std::string>> by_folder;
    for (std::string const& path : named_) by_folder[parent_of(path)].push_back(path);
    std::vector<training_run> runs;
    std::map<std::string, save> saves;
    std::vector<std::string> strays;
    for (auto const& [folder, paths] : by_folder) {
      sorted_saves sorted = sort_into_series(paths);
      for (save const& one : sorted.unnumbered) saves[one.path] = one;
      for (series& found : sorted.numbered) {
        for (save const& one : found.saves) saves[one.path] = one;
        if (found.saves.size() > 1 && holds_tensors(found.saves[0].path)) runs.push_back({std::move(found)});
      }
      strays.insert(strays.end(), sorted.strays.begin(), sorted.strays.end());
    }
    for (std::string const& path : strays) {
      if (runs.empty()) {
        saves[path] = {path};
      } else {
        plan_.unread.push_back(path);
      }
    }
    std::ranges::stable_sort(runs, natural_less, [](training_run const& run) { return parent_of(run.saves[0].path); });
    place_named(runs, saves);
    named_.clear();
    if (runs.size() == 1 || by_folder.size() == 1) return add(std::move(runs));
    for (training_run& run : runs) add({std::move(run)});
  }

  void place_named(std::vector<training_run>& runs, std::map<std::string, save> const& saves) {
    std::set<std::string> in_series;
    for (training_run const& run : runs) {
      for (save const& one : run.saves) in_series.insert(one.path);
    }
    if (runs.empty()) runs.emplace_back();
    if (runs.size() == 1) runs[0].saves.clear();
    for (std::string const& path : named_) {
      auto const found = saves.find(path);
      if (found == saves.end()) continue;
      bool const is_loose = !in_series.empty() && !in_series.contains(path);
      std::string const name = file_name_of(path);
      bool const has_no_place = any_glob_matches({"*last*", "*latest*", "*best*", "*final*", "model.*"}, name);
      if (is_loose && !holds_tensors(path) && !names_a_step(name)) {
        plan_.unread.push_back(path);
      } else if (is_loose && (runs.size() > 1 || has_no_place)) {
        runs[0].extras.push_back(found->second);
      } else if (runs.size() == 1) {
        runs[0].saves.push_back(found->second);
      }
    }
  }

  [[nodiscard]] bool holds_tensors(std::string const& input) const {
    std::string const path = task_.resolve(input);
    return files_.is_folder(path) ? !checkpoint_files_under(files_, path).empty()
                                  : content_of(files_, path) == file_content::tensors;
  }

  store const& files_;
  audit_job const& task_;
  audit_plan plan_;
  run_ends ends_;
  /// The runs that are one model without a step.
  std::set<std::size_t> bases_;
  std::vector<std::string> named_;
  std::size_t inputs_ = 0;
};

}  // namespace

audit_plan plan_runs(audit_job const& context) { return run_planner{context}.plan(); }

}  // namespace gpudiff::audit
