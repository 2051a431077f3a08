#include "audit/rules/training_step.hpp"

#include <algorithm>
#include <span>

#include "audit/rules/quantile.hpp"
#include "core/format.hpp"

// docs/audit-rules.md gives the reasons for the constants.
namespace gpudiff::audit {
namespace {

bool has_been_moving(tensor_history const& own) {
  return own.recent_steps[0].changed != 0 && own.recent_steps[1].changed != 0;
}

std::string and_others(std::size_t count) {
  return count == 1 ? "it" : formatted("it and {}", counted(count - 1, "other"));
}

void check_averages(checkpoint_figures const& current, steps const& moves, history const& past,
                    training_step const& step, std::vector<finding>& out) {
  std::vector<std::string> moving;
  std::vector<double> speed_ups;
  std::size_t still = 0;
  for (std::size_t i = 0; i < moves.size(); ++i) {
    tensor_figures const& t = current.tensors[i];
    if (!moves[i] || t.dims.size() < 2 || !is_average(t) || is_target(t.name)) continue;
    tensor_history const& own = past.of(t.name);
    // One that has rested since it began to move is renewed less often than the run is saved.
    if (!has_been_moving(own) || own.has_paused) continue;
    moving.push_back(t.name);
    still += moves[i]->changed == 0 ? 1 : 0;
    if (own.strides >= 3) speed_ups.push_back(moves[i]->rmse / own.usual_step());
  }
  if (moving.empty() || past.trail().empty()) return;
  double const usual_gap = past.trail().back().pace.step.over.length;
  double const gap = past.interval_to(current).length;
  if (still == moving.size() && gap >= usual_gap && !step.has_new_rest) {
    out.push_back(
        {rule::stalled, moving[0],
         formatted("{} stood still, while the weights that such averages follow went on training", and_others(still))});
  } else if (double const speed_up = quantile(speed_ups, 0.5, 0);
             speed_up > 2.5 && step.is_steady && gap <= usual_gap) {
    out.push_back(
        {rule::spike, moving[0],
         formatted(
             "the averages moved {:.1f} times as far as usual and their weights did not, as if they started afresh",
             speed_up)});
  }
}

void check_statistics(checkpoint_figures const& current, steps const& moves, history const& past,
                      training_step const& step, std::vector<finding>& out) {
  std::vector<std::string> still;
  std::vector<std::string> leaping;
  for (std::size_t i = 0; i < moves.size(); ++i) {
    tensor_figures const& t = current.tensors[i];
    if (!moves[i] || (!t.name.ends_with(".running_mean") && !t.name.ends_with(".running_var")) || is_average(t))
      continue;
    tensor_history const& own = past.of(t.name);
    tensor_figures const* const weight = find_figures(&current, t.name.substr(0, t.name.rfind('.')) + ".weight");
    bool const is_trained =
        weight == nullptr
            ? !step.has_new_rest
            : moves[static_cast<std::size_t>(weight - current.tensors.data())].value_or(tensor_step{}).changed != 0;
    if (!has_been_moving(own) || !is_trained) continue;
    if (moves[i]->changed == 0) still.push_back(t.name);
    tensor_figures const* const before = find_figures(past.last(), t.name, i);
    if (step.is_steady && before != nullptr && moves[i]->rmse > std::max(10 * own.usual_step(), before->rms / 2))
      leaping.push_back(t.name);
  }
  auto const is_observer = [](tensor_figures const& t) { return is_listed_as("observers", t.name); };
  // Quantization-aware training ends by freezing them.
  if (!still.empty() && std::ranges::none_of(current.tensors, is_observer))
    out.push_back({rule::stalled, still[0],
                   formatted("{} stood still while the layers went on training, as when a model is left in eval mode",
                             and_others(still.size()))});
  if (!leaping.empty())
    out.push_back({rule::spike, leaping[0],
                   formatted("{} moved over 10 times as far as usual, while the weights went on as before",
                             and_others(leaping.size()))});
}

}  // namespace

training_step describe_step(checkpoint_figures const& model, steps const& model_moves, history const& past,
                            checkpoint_figures const& all, steps const& all_moves) {
  training_step step{.is_vouched_for = past.losses().is_vouched_for(model)};
  if (past.trail().empty()) return step;
  double const pace = past.pace_to(model, model_moves).step.size;
  std::span const recent = std::span{past.trail()}.last(std::min<std::size_t>(past.trail().size(), 3));
  step.goes_on = pace > recent.back().pace.step.size / 4;
  double const faster = std::max(pace, recent.back().pace.step.size);
  step.is_steady =
      step.goes_on && std::ranges::all_of(recent, [&](waypoint const& w) { return faster <= 1.5 * w.pace.step.size; });
  for (std::size_t i = 0; i < model.tensors.size(); ++i) {
    tensor_figures const& t = model.tensors[i];
    tensor_figures const* const before = find_figures(past.last(), t.name, i);
    step.has_new_shapes = step.has_new_shapes || ((before == nullptr || before->dims != t.dims) && !is_volatile(t));
    step.has_new_rest =
        step.has_new_rest || (model_moves[i] && model_moves[i]->changed == 0 && t.dims.size() >= 2 &&
                              past.of(t.name).recent_steps[0].changed != 0 && !is_average(t) && !is_volatile(t));
  }
  for (std::size_t i = 0; i < all.tensors.size(); ++i)
    step.resting[all.tensors[i].dims] += all_moves[i].value_or(tensor_step{}).changed == 0 ? 1 : 0;
  return step;
}

void check_followers(checkpoint_figures const& current, steps const& moves, history const& past,
                     training_step const& step, std::vector<finding>& out) {
  if (!step.goes_on) return;
  check_averages(current, moves, past, step, out);
  if (!step.is_vouched_for) check_statistics(current, moves, past, step, out);
}

}  // namespace gpudiff::audit
