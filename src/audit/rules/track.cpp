#include "audit/rules/track.hpp"

#include <algorithm>

#include "audit/rules/across_tensors.hpp"
#include "core/format.hpp"
#include "core/text.hpp"

namespace gpudiff::audit {
namespace {

struct share {
  checkpoint_figures figures;
  steps moves{};
};

share share_of(record const& entry, bool is_beside) {
  share part{is_beside ? checkpoint_figures{.path = entry.figures.path, .step = entry.figures.step} : entry.figures};
  part.figures.tensors.clear();
  for (std::size_t i = 0; i < entry.figures.tensors.size(); ++i) {
    if (entry.holds.beside.contains(entry.figures.tensors[i].name) != is_beside) continue;
    part.figures.tensors.push_back(entry.figures.tensors[i]);
    part.moves.push_back(entry.moves[i]);
  }
  // Equal weights beside the model are no fault, so no two may have one digest.
  if (is_beside) part.figures.digest = entry.figures.path;
  return part;
}

std::string_view first_word(std::string_view name) { return name.substr(0, name.find_first_of("./")); }

/// What lies beside the model may start late, rest and then jump, as an EMA or a copy of the best weights does.
bool is_usual_beside(finding const& found, checkpoint_figures const& now, checkpoint_figures const* before,
                     history const& past) {
  if (!found.tensor || found.rule == rule::frozen || found.rule == rule::diverged) return true;
  if (found.rule == rule::spike) return past.of(*found.tensor).recent_steps[0].changed == 0;
  if (found.rule == rule::magnitude)
    return past.of(*found.tensor).checkpoints != 0 && past.of(*found.tensor).largest_value == 0;
  if (found.rule != rule::structure) return false;
  // The loss of a whole part is found by its name.
  return find_figures(before, *found.tensor) == nullptr ||
         std::ranges::none_of(now.tensors,
                              [&](tensor_figures const& t) { return first_word(t.name) == first_word(*found.tensor); });
}

}  // namespace

void track::add(record const& entry) {
  usual_parts_ = entry.holds.parts;
  if (last() != nullptr) std::erase_if(usual_parts_, [&](auto const& part) { return !last_parts_.contains(part); });
  last_parts_ = entry.holds.parts;
  counters_.add(entry.figures);
  moments_.add(entry.figures);
  for (bool const is_beside : {false, true}) {
    share const part = share_of(entry, is_beside);
    (is_beside ? beside_ : model_).add(part.figures, part.moves);
  }
}

void track::restart_from(record const& entry) {
  usual_parts_ = last_parts_ = entry.holds.parts;
  counters_ = {};
  counters_.add(entry.figures);
  moments_ = {};
  moments_.add(entry.figures);
  for (bool const is_beside : {false, true}) {
    share const part = share_of(entry, is_beside);
    (is_beside ? beside_ : model_).restart_from(part.figures, part.moves);
  }
}

std::vector<std::string> track::lacking(inventory const& holds) const {
  std::vector<std::string> lost;
  std::ranges::set_difference(usual_parts_, holds.parts, std::back_inserter(lost));
  return lost;
}

std::vector<finding> track::judge(record const& current, thresholds const& limits, record const* before) const {
  std::vector<finding> found;
  training_step step;
  bool is_new = current.figures.problem.empty();
  for (bool const is_beside : {false, true}) {
    share const now = share_of(current, is_beside);
    if (is_beside && now.figures.tensors.empty()) break;
    history const& past = is_beside ? beside_ : model_;
    share const other = before != nullptr ? share_of(*before, is_beside) : share{};
    checkpoint_figures const* const baseline = before != nullptr ? &other.figures : past.last();
    for (finding& one : audit::judge(now.figures, baseline, now.moves, past, limits)) {
      is_new = is_new && one.rule != rule::duplicate;
      if (!is_beside || !is_usual_beside(one, now.figures, baseline, past)) found.push_back(std::move(one));
    }
    if (!is_beside) step = describe_step(now.figures, now.moves, past, current.figures, current.moves);
    check_followers(now.figures, now.moves, past, step, found);
  }
  if (current.figures.problem.empty())
    check_consistency(current.figures, before != nullptr ? &before->figures : last(), found);
  if (is_new && before == nullptr) {
    counters_.judge(current.figures, step, found);
    moments_.judge(current.figures, step, counters_.optimizer_steps_to(current.figures), found);
  }
  std::vector<std::string> const lost = lacking(current.holds);
  if (current.figures.problem.empty() && !lost.empty()) {
    found.push_back({rule::structure,
                     {},
                     formatted("it lacks {}, which the checkpoints before it had, so training cannot resume from it",
                               replace_all(join_some(lost, 6), "#", "*"))});
  }
  return found;
}

}  // namespace gpudiff::audit
