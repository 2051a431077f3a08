#include "audit/runs/run_folder.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "audit/runs/run_ends.hpp"
#include "audit/runs/series_name.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "formats/checkpoint_files.hpp"
#include "formats/containers.hpp"
#include "formats/folders/folder.hpp"
#include "formats/folders/pipeline.hpp"
#include "io/paths.hpp"

namespace gpudiff {
namespace {

bool has_sure_steps(series const& one) { return names_a_step(file_name_of(one.saves[0].path)); }

/// Whether a sub-folder with these runs is a place for checkpoints, and not one checkpoint of several numbered parts.
bool is_home_of_runs(std::string const& name, run_listing const& inner) {
  return std::ranges::any_of(inner.runs, [&](training_run const& run) {
    if (!named_step(run.saves[0])) return false;
    if (names_a_step(name)) return run.saves.size() > 1 && has_sure_steps(run);
    return run.saves.size() > 1 || (has_sure_steps(run) && named_step(run.saves[0]) != step_in_name(name));
  });
}

class folder_survey {
 public:
  folder_survey(store const& files, std::string folder, std::string shown, int depth, bool takes_exports)
      : files_{files},
        folder_{std::move(folder)},
        shown_{std::move(shown)},
        depth_{depth},
        takes_exports_{takes_exports} {}

  run_listing list() {
    names_ = files_.list(folder_);
    bool const is_dcp = std::ranges::any_of(names_, [](std::string const& name) { return name.ends_with(".distcp"); });
    if (is_dcp || (is_save_of_ranks(names_) && !has_ranks_of_many_steps())) return {};
    for (std::string const& name : names_) look_at(name);
    add_damaged_members();
    sorted_saves sorted = sort_into_series(found_);
    bool const is_model = !pipeline_index_in(names_).empty() || has_conventional_weights(names_);
    std::vector<training_run> own;
    std::vector<save> rest = std::move(sorted.unnumbered);
    for (series& one : sorted.numbered) {
      if (is_series(one, is_model, own.empty()))
        own.push_back({std::move(one)});
      else
        std::ranges::move(one.saves, std::back_inserter(rest));
    }
    std::ranges::sort(rest, natural_less, &save::path);
    if (own.empty() && below_.runs.empty()) {
      // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
      if (is_model || rest.empty() || !sorted.strays.empty()) return {};
      own.push_back({{std::exchange(rest, {})}});
    }
    for (std::string const& stray : sorted.strays) below_.unread.push_back(stray);
    below_.runs.insert(below_.runs.begin(), own.begin(), own.end());
    for (save& one : rest) {
      if (!is_link_into(below_.runs[0], one)) below_.runs[0].extras.push_back(std::move(one));
    }
    return std::move(below_);
  }

 private:
  [[nodiscard]] bool has_ranks_of_many_steps() const {
    return std::ranges::any_of(names_, [&](std::string const& name) {
      return glob_matches("*rank*", name) && names_a_step(name) && !names_a_step(file_name_of(folder_));
    });
  }

  void look_at(std::string const& name) {
    std::string const path = join_path(folder_, name);
    std::string const shown = join_path(shown_, name);
    if (name.starts_with('.') || name == "training_args.bin") return;
    if (any_glob_matches({"tmp-*", "*.tmp", "*.part"}, name)) return below_.unread.push_back(shown);
    if (files_.is_folder(path)) return look_into(name);
    file_content const content =
        takes_exports_ && is_export_name(name) ? file_content::tensors : content_of(files_, path);
    if (content != file_content::tensors) return passed_over_.push_back({name, content});
    // An index stands for its shards. Without one, the folder's own reader says what is missing.
    if (!glob_matches("*-[0-9][0-9][0-9][0-9][0-9]-of-[0-9]*", name) || could_be_weights(name)) {
      found_.push_back(shown);
    } else if (std::ranges::none_of(names_, is_index_name) && format_named(name) != file_format::gguf) {
      below_.unread.push_back(shown);
    }
  }

  void look_into(std::string const& name) {
    std::string const path = join_path(folder_, name);
    std::string const shown = join_path(shown_, name);
    run_listing inner;
    try {
      if (depth_ > 0) inner = folder_survey{files_, path, shown, depth_ - 1, takes_exports_}.list();
    } catch (error const&) {
      return passed_over_.push_back({name, file_content::foreign});
    }
    if (!is_home_of_runs(name, inner)) {
      bool const has_export = takes_exports_ && std::ranges::any_of(files_.list(path), is_export_name);
      if (!has_export && checkpoint_files_under(files_, path).empty())
        return passed_over_.push_back({name, file_content::other});
      return found_.push_back(shown);
    }
    for (training_run& run : inner.runs) add_below(std::move(run));
    append(below_.unread, inner.unread);
  }

  void add_below(training_run run) {
    // Nobody said that folders found side by side belong together, so their steps must leave no hole.
    auto const leaves_no_hole = [own = longest_gap(run)](run_ends::end const& earlier, double gap) {
      return gap <= std::max(earlier.longest_gap, own);
    };
    std::size_t const number = ends_.first_before(run, leaves_no_hole).value_or(below_.runs.size());
    if (number == below_.runs.size()) {
      below_.runs.push_back(std::move(run));
    } else {
      append_run(below_.runs[number], std::move(run));
    }
    ends_.note(number, below_.runs[number]);
  }

  /// What is named like the checkpoints is one, though it has no weights yet or any more.
  void add_damaged_members() {
    std::set<std::string> patterns;
    for (std::string const& path : found_) {
      if (step_in_name(file_name_of(path))) patterns.insert(pattern_of(file_name_of(path)));
    }
    for (auto const& [name, content] : passed_over_) {
      if (patterns.contains(pattern_of(name))) {
        found_.push_back(join_path(shown_, name));
      } else if (content == file_content::foreign) {
        below_.unread.push_back(join_path(shown_, name));
      }
    }
  }

  /// A model's folder has numbered parts of its own: text_encoder_2, model_1.safetensors, DeepSpeed's global_step100.
  [[nodiscard]] bool is_series(series const& one, bool is_model, bool is_first) const {
    std::string const name = file_name_of(one.saves[0].path);
    if (one.saves.size() == 1)
      return has_sure_steps(one) && one.variant.empty() &&
             (!is_model || (is_first && !name.starts_with("global_step")));
    return !is_model || has_sure_steps(one) ||
           !any_glob_matches({"text_encoder_*", "*model_[1-9].*", "[0-9]_*", "pytorch_model_fsdp_*"}, name);
  }

  /// `last.ckpt` or `latest` may be a link to the newest save.
  [[nodiscard]] bool is_link_into(training_run const& run, save const& extra) const {
    auto const status = [&](save const& one) { return files_.status(join_path(folder_, file_name_of(one.path))); };
    auto const own = status(extra);
    auto const newest = status(run.saves.back());
    return own && newest && own->inode != 0 && own->is_same_file(*newest);
  }

  store const& files_;
  std::string folder_, shown_;
  int depth_;
  /// Other frameworks' files count only where there are no others, since a run may keep data in them.
  bool takes_exports_;
  std::vector<std::string> names_;
  std::vector<std::string> found_;
  struct passed_name {
    std::string name;
    file_content content;
  };
  std::vector<passed_name> passed_over_;
  run_listing below_;
  run_ends ends_;
};

}  // namespace

run_listing list_runs(store const& files, std::string const& folder, std::string const& shown) {
  constexpr int deepest = 4;  // As in PROJECT/lightning_logs/version_0/checkpoints/NAME.ckpt.
  run_listing found = folder_survey{files, folder, shown, deepest, false}.list();
  if (!found.runs.empty() || !checkpoint_files_under(files, folder).empty()) return found;
  return folder_survey{files, folder, shown, deepest, true}.list();
}

void append_run(training_run& earlier, training_run later) {
  std::ranges::move(later.saves, std::back_inserter(earlier.saves));
  std::ranges::move(later.extras, std::back_inserter(earlier.extras));
}

}  // namespace gpudiff
