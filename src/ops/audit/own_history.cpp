#include "ops/audit/own_history.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "core/text.hpp"
#include "ops/audit/file_state.hpp"
#include "ops/audit/measure_window.hpp"

namespace gpudiff::audit {
namespace {

bool has_recorded_weights(op_context& context, save const& source, record const& stored) {
  if (stored.figures.digest.empty()) return false;
  std::vector<std::string> names;
  for (tensor_figures const& t : stored.figures.tensors) {
    if (!stored.holds.beside.contains(t.name)) names.push_back(t.name);
  }
  audit_input input = open_audit_input(context, source, names);
  recording_failure(input, [&] { measure_window(context, std::array{&input}, 0); });
  return input.figures.digest == stored.figures.digest;
}

/// Whether some audited checkpoint is still there. Weights are read only if no files are as they were, as after a copy.
bool has_audited_checkpoint(op_context& context, state_folder const& state, std::span<save const> present,
                            std::vector<std::string> const& recorded) {
  std::set<std::string> named;
  for (save const& one : present) named.insert(one.path);
  if (std::ranges::any_of(recorded,
                          [&](std::string const& path) { return !named.contains(path) && !state.is_deleted(path); }))
    return true;
  for (bool const reads : {false, true}) {
    for (save const& one : present) {
      std::optional<record> const stored = state.load(one.path, false);
      if (stored &&
          (reads ? has_recorded_weights(context, one, *stored) : stored->stamp == state_of_files(context, one).stamp))
        return true;
    }
  }
  return false;
}

/// A new save that comes before deleted ones, with nothing audited after them, shows that training went back.
void forget_abandoned(state_folder const& state, std::span<save const> present,
                      std::vector<std::string> const& deleted) {
  auto first_new = present.end();
  while (first_new != present.begin() && !state.has_record((first_new - 1)->path)) --first_new;
  for (std::string const& path : deleted) {
    if (first_new != present.end() && natural_less(first_new->path, path)) state.forget(path);
  }
}

}  // namespace

void keep_own_history(op_context& context, state_folder const& state, std::span<save const> present) {
  std::vector<std::string> const recorded = state.recorded();
  std::vector<std::string> deleted = recorded;
  std::erase_if(deleted, [&](std::string const& path) { return !state.is_deleted(path); });
  bool const may_be_another_run =
      !deleted.empty() && (natural_less(present[0].path, recorded.back()) || state.is_run_folder_another());
  if (may_be_another_run && !has_audited_checkpoint(context, state, present, recorded)) {
    context.warn(
        formatted("{}: it does not go on from what was audited in this folder, so it is taken for a new run; the old "
                  "history is now in {}",
                  present[0].path, state.set_aside()));
  } else {
    forget_abandoned(state, present, deleted);
  }
  state.note_run_folder();
}

}  // namespace gpudiff::audit
