#include <algorithm>

#include "core/text.hpp"
#include "ops/comparison.hpp"
#include "ops/declarations.hpp"

namespace gpudiff {
namespace {

void compare_values(op_context& context, comparison& result) {
  scan_plan plan;
  plan.allowed = {context.task().amount("atol"), context.task().amount("rtol")};
  result.has_tolerance = plan.allowed.absolute != 0 || plan.allowed.relative != 0;
  for (tensor_pair const& pair : result.names.pairs) {
    if (!pair.same_shape()) continue;
    if (!is_decodable(pair.a->type) || !is_decodable(pair.b->type)) {
      result.not_compared.push_back(pair.a);
      continue;
    }
    result.compared.push_back({pair, {.count = pair.a->count()}});
    plan.items.push_back({.inputs = {pair.a, pair.b}, .wanted = {.pair_sums = true}});
  }
  plan.deliver = [&](std::size_t i, scan_result const& found) { result.compared[i].found.sums = found.pairs[0]; };
  context.runner().scan(plan);
  for (compared_pair const& entry : result.compared) result.total.merge(entry.found);
  if (!result.not_compared.empty()) {
    context.warn(
        formatted("not compared, since their dtype is unsupported: {}", join_some(names_of(result.not_compared))));
  }
}

bool fails_check(comparison const& c) {
  return !c.names.only_in_a.empty() || !c.names.only_in_b.empty() || !c.not_compared.empty() ||
         c.total.sums.changed != 0 ||
         std::any_of(c.mismatched.begin(), c.mismatched.end(),
                     [](tensor_pair const& pair) { return !pair.same_shape(); });
}

report run(op_context& context) {
  job const& task = context.task();
  auto const result = std::make_shared<comparison>();
  result->inputs = context.open_inputs();
  model const& a = result->inputs[0];
  model const& b = result->inputs[1];
  result->second =
      with_context(b.path, [&] { return rename_tensors(b.tensors, parse_renames(task.option("rename").texts())); });
  result->names = pair_by_name(a.tensors, result->second.tensors);
  for (tensor_pair const& pair : result->names.pairs) {
    if (pair.a->type != pair.b->type || !pair.same_shape()) result->mismatched.push_back(pair);
  }
  if (result->names.pairs.empty()) {
    context.warn(
        formatted("{} and {} have no tensor name in common; --rename OLD=NEW pairs names that differ", a.path, b.path));
  }
  result->structure_only = task.flag("structure_only");
  if (!result->structure_only) compare_values(context, *result);

  report shown = report_comparison(result);
  shown.check_failed = task.flag("check") && fails_check(*result);
  if (shown.check_failed) shown.mood = tone::bad;
  return shown;
}

void prepare(job& task) {
  if (value const* first = task.options.find("file1")) task.inputs.insert(task.inputs.begin(), first->text());
  if (value const* second = task.options.find("file2")) task.inputs.push_back(second->text());
  task.options.erase("file1");
  task.options.erase("file2");
  parse_renames(task.option("rename").texts());
}

}  // namespace

op_spec diff_op() {
  using enum option_kind;
  return {.name = "diff",
          .summary = "what changed between two checkpoints, and by how much",
          .inputs = {"A", "B"},
          .options =
              {
                  {.name = "check", .help = "exit 1 if a name, a shape or a value differs"},
                  {.name = "atol",
                   .kind = amount,
                   .placeholder = "X",
                   .help = "a value has changed if |b - a| > atol + rtol * |a|",
                   .fallback = 0},
                  {.name = "rtol", .kind = amount, .placeholder = "X", .help = "see --atol", .fallback = 0},
                  {.name = "structure_only", .help = "compare names, shapes and dtypes, from the headers alone"},
                  {.name = "rename",
                   .kind = text,
                   .placeholder = "OLD=NEW",
                   .help = "rename whole dot-separated parts of B's names",
                   .repeatable = true},
                  {.name = "file1", .kind = input_path, .placeholder = "A", .help = "another way to name A"},
                  {.name = "file2", .kind = input_path, .placeholder = "B", .help = "another way to name B"},
              },
          .run = run,
          .prepare = prepare};
}

}  // namespace gpudiff
