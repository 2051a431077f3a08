// Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
#include "formats/run_folder.hpp"
// Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.

// Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
#include <algorithm>
// Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
#include <set>
#include <utility>
// Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.

// Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
#include "core/contains.hpp"
// Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
#include "core/error.hpp"
// Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
#include "core/text.hpp"
// Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
#include "formats/checkpoint_files.hpp"
// Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
#include "formats/folder.hpp"
// Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
#include "formats/pipeline.hpp"
// Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
#include "formats/series_name.hpp"
// Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
#include "formats/training_state.hpp"
// Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
#include "io/paths.hpp"
// Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.

// Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
namespace gpudiff {
// Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
namespace {
// Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.

// Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
std::optional<double> named_step(save const& one) { return step_in_name(file_name_of(one.path)); }
// Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
bool has_sure_steps(series const& one) { return names_a_step(file_name_of(one.saves[0].path)); }
// Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.

// Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
double longest_gap(series const& one) {
  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
  double longest = 0;
  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
  for (std::size_t i = 1; i < one.saves.size(); ++i)
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    longest = std::max(longest, named_step(one.saves[i]).value_or(0) - named_step(one.saves[i - 1]).value_or(0));
  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
  return longest;
  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
}
// Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.

// Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
/// Nobody said that folders found side by side belong together, so their steps must leave no hole.
// Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
bool follows_closely(training_run const& earlier, training_run const& later) {
  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
  return continues(earlier, later) &&
         // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
         named_step(later.saves[0]).value_or(0) - named_step(earlier.saves.back()).value_or(0) <=
             // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
             std::max(longest_gap(earlier), longest_gap(later));
  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
}
// Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.

// Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
/// Whether a sub-folder with these runs is a place for checkpoints, and not one checkpoint of several numbered parts.
// Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
bool is_home_of_runs(std::string const& name, run_listing const& inner) {
  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
  return std::ranges::any_of(inner.runs, [&](training_run const& run) {
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    if (!named_step(run.saves[0])) return false;
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    if (names_a_step(name)) return run.saves.size() > 1 && has_sure_steps(run);
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    return run.saves.size() > 1 || (has_sure_steps(run) && named_step(run.saves[0]) != step_in_name(name));
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
  });
  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
}
// Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.

// Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
class folder_survey {
  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
 public:
  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
  folder_survey(store const& files, std::string folder, std::string shown, int depth)
      // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
      : files_{files}, folder_{std::move(folder)}, shown_{std::move(shown)}, depth_{depth} {}
  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.

  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
  run_listing list() {
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    names_ = files_.list(folder_);
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    bool const is_dcp = std::ranges::any_of(names_, [](std::string const& name) { return name.ends_with(".distcp"); });
    if (is_dcp || (is_save_of_ranks(names_) && !has_ranks_of_many_steps())) return {};
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    for (std::string const& name : names_) look_at(name);
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    add_damaged_members();
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    sorted_saves sorted = sort_into_series(found_);
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    bool const is_model = !pipeline_index_in(names_).empty() || has_conventional_weights(names_);
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    std::vector<training_run> own;
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    std::vector<save> rest = std::move(sorted.unnumbered);
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    for (series& one : sorted.numbered) {
      // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
      if (is_series(one, is_model, own.empty()))
        // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
        own.push_back({std::move(one)});
      // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
      else
        // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
        std::ranges::move(one.saves, std::back_inserter(rest));
      // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    }
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    std::ranges::sort(rest, natural_less, &save::path);
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    if (own.empty() && below_.runs.empty()) {
      // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
      if (is_model || rest.empty() || !sorted.strays.empty()) return {};
      // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
      own.push_back({{std::exchange(rest, {})}});
      // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    }
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    for (std::string const& stray : sorted.strays) below_.unread.push_back(stray);
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    below_.runs.insert(below_.runs.begin(), own.begin(), own.end());
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    for (save& one : rest) {
      // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
      if (!is_link_into(below_.runs[0], one)) below_.runs[0].extras.push_back(std::move(one));
      // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    }
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    return std::move(below_);
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
  }
  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.

  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
 private:
  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
  [[nodiscard]] bool has_ranks_of_many_steps() const {
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    return std::ranges::any_of(names_, [&](std::string const& name) {
      // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
      return glob_matches("*rank*", name) && names_a_step(name) && !names_a_step(file_name_of(folder_));
      // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    });
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
  }
  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.

  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
  void look_at(std::string const& name) {
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    std::string const path = join_path(folder_, name);
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    std::string const shown = join_path(shown_, name);
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    if (name.starts_with('.') || name == "training_args.bin") return;
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    if (any_glob_matches({"tmp-*", "*.tmp", "*.part"}, name)) return below_.unread.push_back(shown);
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    if (files_.is_folder(path)) return look_into(name);
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    file_content const content = content_of(files_, path);
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    if (content != file_content::tensors) return passed_over_.push_back({name, content});
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    // An index stands for its shards. Without one, the folder's own reader says what is missing.
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    if (!glob_matches("*-[0-9][0-9][0-9][0-9][0-9]-of-[0-9]*", name) || could_be_weights(name)) {
      // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
      found_.push_back(shown);
      // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    } else if (std::ranges::none_of(names_, is_index_name) && extension_of(name) != ".gguf") {
      // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
      below_.unread.push_back(shown);
      // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    }
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
  }
  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.

  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
  void look_into(std::string const& name) {
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    std::string const path = join_path(folder_, name);
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    std::string const shown = join_path(shown_, name);
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    run_listing inner;
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    try {
      // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
      if (depth_ > 0) inner = folder_survey{files_, path, shown, depth_ - 1}.list();
      // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    } catch (error const&) {
      // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
      return passed_over_.push_back({name, file_content::foreign});
      // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    }
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    if (!is_home_of_runs(name, inner)) {
      // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
      if (checkpoint_files_under(files_, path).empty()) return passed_over_.push_back({name, file_content::other});
      // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
      return found_.push_back(shown);
      // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    }
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    for (training_run& run : inner.runs) {
      // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
      auto const earlier =
          std::ranges::find_if(below_.runs, [&](auto const& one) { return follows_closely(one, run); });
      // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
      earlier != below_.runs.end() ? append_run(*earlier, std::move(run)) : below_.runs.push_back(std::move(run));
      // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    }
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    below_.unread.insert(below_.unread.end(), inner.unread.begin(), inner.unread.end());
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
  }
  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.

  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
  /// What is named like the checkpoints is one, though it has no weights yet or any more.
  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
  void add_damaged_members() {
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    std::set<std::string> patterns;
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    for (std::string const& path : found_) {
      // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
      if (step_in_name(file_name_of(path))) patterns.insert(pattern_of(file_name_of(path)));
      // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    }
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    for (auto const& [name, content] : passed_over_) {
      // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
      if (patterns.contains(pattern_of(name))) {
        // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
        found_.push_back(join_path(shown_, name));
        // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
      } else if (content == file_content::foreign) {
        // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
        below_.unread.push_back(join_path(shown_, name));
        // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
      }
      // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    }
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
  }
  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.

  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
  /// A model's folder has numbered parts of its own: text_encoder_2, model_1.safetensors, DeepSpeed's global_step100.
  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
  [[nodiscard]] bool is_series(series const& one, bool is_model, bool is_first) const {
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    std::string const name = file_name_of(one.saves[0].path);
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    if (one.saves.size() == 1)
      // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
      return has_sure_steps(one) && one.variant.empty() &&
             (!is_model || (is_first && !name.starts_with("global_step")));
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    return !is_model || has_sure_steps(one) ||
           // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
           !any_glob_matches({"text_encoder_*", "*model_[1-9].*", "[0-9]_*", "pytorch_model_fsdp_*"}, name);
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
  }
  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.

  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
  /// `last.ckpt` or `latest` may be a link to the newest save.
  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
  [[nodiscard]] bool is_link_into(training_run const& run, save const& extra) const {
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    auto const status = [&](save const& one) { return files_.status(join_path(folder_, file_name_of(one.path))); };
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    auto const own = status(extra);
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    auto const newest = status(run.saves.back());
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
    return own && newest && own->inode != 0 && own->is_same_file(*newest);
    // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
  }
  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.

  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
  store const& files_;
  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
  std::string folder_, shown_;
  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
  int depth_;
  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
  std::vector<std::string> names_;
  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
  std::vector<std::string> found_;
  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
  struct passed_name {
    std::string name;
    file_content content;
  };
  std::vector<passed_name> passed_over_;
  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
  run_listing below_;
  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
};
// Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.

// Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
}  // namespace
   // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.

// Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
run_listing list_runs(store const& files, std::string const& folder, std::string const& shown) {
  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
  constexpr int deepest =
      4;  // As in PROJECT/lightning_logs/version_0/checkpoints/NAME.ckpt.
          // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
  return folder_survey{files, folder, shown, deepest}.list();
  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
}
// Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.

// Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
bool continues(training_run const& earlier, training_run const& later) {
  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
  save const& last = earlier.saves.back();
  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
  save const& next = later.saves[0];
  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
  return parent_of(last.path) != parent_of(next.path) && earlier.variant == later.variant &&
         // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
         series_prefix(file_name_of(last.path)) == series_prefix(file_name_of(next.path)) && named_step(last) &&
         // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
         named_step(next) > named_step(last);
  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
}
// Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.

// Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
void append_run(training_run& earlier, training_run later) {
  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
  std::ranges::move(later.saves, std::back_inserter(earlier.saves));
  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
  std::ranges::move(later.extras, std::back_inserter(earlier.extras));
  // Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
}
// Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.

// Unnumbered models beside an optimizer are the parts of one save, as `unet` and `unet_ema` are.
}  // namespace gpudiff
