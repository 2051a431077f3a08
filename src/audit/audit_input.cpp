#include "audit/audit_input.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "models/pair_models.hpp"

namespace gpudiff::audit {
namespace {

void take_usual_names(audit_input& subject, std::vector<std::string> const& usual_names) {
  model own{.tensors = subject.weights};
  // Those of the model come first.
  own.tensors.resize(own.tensors.size() - subject.holds.beside.size());
  if (names_of(own.tensors) == usual_names) return;
  checkpoint usual;
  for (std::string const& name : usual_names) usual.tensors.push_back({{name, {}, {}}, {}});
  std::map<tensor const*, std::string> names;
  for (tensor_pair const& pair : pair_models(own, {.tensors = all_tensors(usual)}, {pairing_depth::spellings}).pairs)
    names[pair.a] = pair.b->name;
  for (tensor const*& entry : subject.weights) {
    auto const found = names.find(entry);
    if (found == names.end() || found->second == entry->name) continue;
    subject.renamed->emplace_back(*entry).name = found->second;
    entry = &subject.renamed->back();
  }
}

}  // namespace

audit_input open_audit_input(audit_job const& context, save const& source,
                             std::vector<std::string> const& usual_names) {
  audit_input subject{.figures = {.path = source.path}};
  recording_failure(subject, [&] { open_contents(context, source, subject); });
  if (context.follows_wrappers) take_usual_names(subject, usual_names);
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
    subject.numbers.clear();
  }
}

}  // namespace gpudiff::audit
