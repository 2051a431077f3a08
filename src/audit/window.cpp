#include "audit/window.hpp"

#include <utility>

#include "audit/audit_input.hpp"

namespace gpudiff::audit {
namespace {

/// Windows overlap by one, so a run is read 1 + 1/15 times.
constexpr std::size_t window_size = 16;

}  // namespace

bool window::reopen(measured_save& known) {
  if (!known.input.indexes.empty()) return true;
  audit_input opened =
      open_audit_input(context_, known.source, model_names(known.input.figures.tensors, known.input.holds));
  if (!opened.is_readable() || opened.weights.size() != known.input.figures.tensors.size()) return false;
  opened.figures = std::move(known.input.figures);
  known.input = std::move(opened);
  return true;
}

shared_save window::next(std::span<save const> upcoming, shared_save before, checkpoint_figures const* usual,
                         std::optional<double> previous_step) {
  if (!std::exchange(has_announced_, true)) {
    std::uint64_t bytes = 0;
    for (save const& one : upcoming) bytes += state_of_files(context_, one).bytes;
    context_.runner.expect(bytes);
  }
  if (ready_.empty())
    fill(upcoming, std::move(before), usual != nullptr ? model_names(usual->tensors) : std::vector<std::string>{},
         previous_step);
  shared_save first = std::move(ready_.front());
  ready_.pop_front();
  return first;
}

void window::fill(std::span<save const> upcoming, shared_save before, std::vector<std::string> usual_names,
                  std::optional<double> previous_step) {
  if (before && (before->has_changed(state_of_files(context_, before->source)) || !reopen(*before))) before = nullptr;
  std::vector<audit_input*> members;
  if (before) members.push_back(&before->input);
  for (save const& source : upcoming.first(std::min(upcoming.size(), window_size - members.size()))) {
    context_.runner.watcher().throw_if_stopped();
    std::string stamp = state_of_files(context_, source).stamp;
    ready_.push_back(std::make_shared<measured_save>(
        measured_save{source, std::move(stamp), open_audit_input(context_, source, usual_names)}));
    audit_input& added = *members.emplace_back(&ready_.back()->input);
    recording_failure(added, [&] {
      if (added.is_readable())
        added.reached = read_progress(*context_.files, context_.resolve(source.path), added.indexes, previous_step);
    });
    if (added.reached.step) previous_step = added.reached.step;
    if (!usual_names.empty()) continue;
    for (tensor const* entry : added.weights) {
      if (!added.holds.beside.contains(entry->name)) usual_names.push_back(entry->name);
    }
  }
  try {
    measure_window(context_, members, before ? 1 : 0);
  } catch (error const& cause) {
    if (cause.code() != errc::io) throw;
    // Something was rotated away. Alone, each is either read or blamed.
    for (shared_save const& one : ready_)
      recording_failure(one->input, [&] { measure_window(context_, std::array{&one->input}, 0); });
    return;
  }
  for (shared_save const& one : ready_) {
    one->compared_with = before;
    if (one->input.is_readable() || one->input.problem_may_pass) before = one;
  }
}

bool window::compare(measured_save& current, shared_save const& baseline) {
  try {
    if (baseline && reopen(*baseline)) {
      if (std::exchange(current.compared_with, baseline).lock() != baseline)
        measure_window(context_, std::array{&baseline->input, &current.input}, 2);
      find_zero_runs(baseline->input, current.input, context_.limits);
      return true;
    }
  } catch (error const& cause) {
    if (cause.code() != errc::io) throw;
    file_state const earlier = state_of_files(context_, baseline->source);
    file_state const later = state_of_files(context_, current.source);
    if (!baseline->has_changed(earlier) && !current.has_changed(later)) throw;
  }
  current.compared_with.reset();
  current.input.moves.assign(current.input.weights.size(), std::nullopt);
  return false;
}

}  // namespace gpudiff::audit
