#include "ops/audit/audit_input.hpp"

#include <algorithm>

#include "align/conventions.hpp"
#include "align/pairing.hpp"
#include "core/text.hpp"
#include "formats/run_folder.hpp"
#include "formats/training_state.hpp"

namespace gpudiff::audit {
namespace {

void note_problem(audit_input& subject, error const& cause) {
  if (cause.code() == errc::interrupted || cause.code() == errc::device || cause.code() == errc::refused) throw cause;
  subject.figures = {.path = subject.figures.path, .problem = cause.what()};
  subject.problem_may_pass = cause.code() == errc::io;
  subject.weights.clear();
  subject.optimizer.clear();
  subject.moves.clear();
}

void open_parts(op_context& context, audit_input& subject) {
  job const& task = context.task();
  std::string const path = task.resolve(subject.figures.path);
  std::shared_ptr<checkpoint const> const main =
      subject.indexes.emplace_back(context.open_for_checking(path, task.option("root").text()));
  subject.format = main->format;
  if (!main->inconsistencies.empty()) fail(errc::corrupt_file, "{}", main->inconsistencies[0]);
  for (tensor const* entry : context.select(*main)) {
    if (!is_bookkeeping(entry->name))
      (is_optimizer_state(entry->name) ? subject.optimizer : subject.weights).push_back(entry);
  }
  std::string const separate = optimizer_beside(context.inputs(), path);
  if (separate.empty() && !main->has_other_parts) return;
  checkpoint const& rest =
      *subject.indexes.emplace_back(context.open_for_checking(separate.empty() ? path : separate, "."));
  for (tensor const& entry : rest.tensors) {
    if (!separate.empty() || is_optimizer_state(entry.name)) subject.optimizer.push_back(&entry);
  }
}

void take_usual_names(audit_input& subject, std::vector<std::string> const& usual_names) {
  std::vector<std::string> const own = names_of(subject.weights);
  if (own == usual_names) return;
  for (name_match const& match : match_plain_names(own, usual_names)) {
    if (own[match.a] == usual_names[match.b]) continue;
    tensor& copy = subject.renamed->emplace_back(*subject.weights[match.a]);
    copy.name = usual_names[match.b];
    subject.weights[match.a] = &copy;
  }
  std::sort(subject.weights.begin(), subject.weights.end(),
            [](tensor const* a, tensor const* b) { return natural_less(a->name, b->name); });
}

}  // namespace

audit_input open_audit_input(op_context& context, std::string const& path,
                             std::vector<std::string> const& usual_names) {
  audit_input subject{.figures = {.path = path}};
  recording_failure(subject, [&] { open_parts(context, subject); });
  if (context.task().option("align").text() == "auto") take_usual_names(subject, usual_names);
  return subject;
}

void recording_failure(audit_input& subject, std::function<void()> const& action) {
  try {
    action();
  } catch (error const& cause) {
    note_problem(subject, cause);
  }
}

}  // namespace gpudiff::audit
