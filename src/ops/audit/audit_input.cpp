#include "ops/audit/audit_input.hpp"

#include <algorithm>

#include "align/conventions.hpp"
#include "align/pairing.hpp"
#include "core/text.hpp"
#include "ops/audit/contents.hpp"

namespace gpudiff::audit {
namespace {

void take_usual_names(audit_input& subject, std::vector<std::string> const& usual_names) {
  // Those of the model come first, and keep their places.
  std::vector<std::string> own = names_of(subject.weights);
  own.resize(own.size() - subject.holds.beside.size());
  if (own == usual_names) return;
  for (name_match const& match : match_plain_names(own, usual_names)) {
    if (own[match.a] == usual_names[match.b]) continue;
    tensor& copy = subject.renamed->emplace_back(*subject.weights[match.a]);
    copy.name = usual_names[match.b];
    subject.weights[match.a] = &copy;
  }
}

}  // namespace

audit_input open_audit_input(op_context& context, save const& source, std::vector<std::string> const& usual_names) {
  audit_input subject{.figures = {.path = source.path}};
  recording_failure(subject, [&] { open_contents(context, source, subject); });
  if (context.task().option("align").text() == "auto") take_usual_names(subject, usual_names);
  auto const by_name = [](tensor const* a, tensor const* b) { return natural_less(a->name, b->name); };
  if (!std::ranges::is_sorted(subject.weights, by_name)) std::ranges::sort(subject.weights, by_name);
  return subject;
}

void recording_failure(audit_input& subject, std::function<void()> const& action) {
  try {
    action();
  } catch (error const& cause) {
    if (cause.code() != errc::corrupt_file && cause.code() != errc::io) throw;
    subject.figures = {.path = subject.figures.path, .problem = cause.what()};
    subject.problem_may_pass = cause.code() == errc::io;
    subject.weights.clear();
    subject.optimizer.clear();
    subject.moves.clear();
    subject.holds = {};
  }
}

}  // namespace gpudiff::audit
