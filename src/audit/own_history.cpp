#include "audit/state.hpp"

#include <array>
#include <set>

#include "audit/audit_input.hpp"
#include "audit/file_state.hpp"
#include "core/text.hpp"

namespace gpudiff::audit {
namespace {

/// With the names that its record has.
std::string read_digest(audit_job const& context, save const& source, record const& stored) {
  audit_input input = open_audit_input(context, source, model_names(stored.figures.tensors, stored.holds));
  recording_failure(input, [&] { measure_window(context, std::array{&input}, 0); });
  return input.figures.digest;
}

/// Null if none is as it was audited. Weights are read only if no files are as they were, as after a copy.
save const* find_audited_save(audit_job const& context, state_folder const& state, std::span<save const> present) {
  for (bool const reads : {false, true}) {
    for (save const& one : present) {
      std::optional<record> const stored = state.load(one.path, false);
      if (!stored || (reads && stored->figures.digest.empty())) continue;
      std::string const found = reads ? read_digest(context, one, *stored) : state_of_files(context, one).stamp;
      if (found == (reads ? stored->figures.digest : stored->stamp)) return &one;
    }
  }
  return nullptr;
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

void keep_own_history(audit_job const& context, state_folder const& state, std::span<save const> present) {
  std::vector<std::string> const recorded = state.recorded();
  std::vector<std::string> const deleted = state.deleted();
  // One that was audited and is still there, though this job does not name it, shows that the run is the same.
  std::set<std::string> unnamed{recorded.begin(), recorded.end()};
  for (std::string const& path : deleted) unnamed.erase(path);
  for (save const& one : present) unnamed.erase(one.path);
  bool const may_be_another_run = !deleted.empty() && unnamed.empty() &&
                                  (natural_less(present[0].path, recorded.back()) || state.is_run_folder_another());
  if (may_be_another_run && find_audited_save(context, state, present) == nullptr) {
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
