#include <algorithm>

#include "align/views.hpp"
#include "core/text.hpp"
#include "ops/diff/causes.hpp"
#include "ops/diff/comparison.hpp"
#include "ops/framework/declarations.hpp"

namespace gpudiff {
namespace {

/// The rows that a grown or shrunk vocabulary shares with its namesake.
std::optional<tensor_pair> shared_rows(tensor_pair const& pair, alignment& aligned) {
  shape const& a = pair.a->dims;
  shape const& b = pair.b->dims;
  if (a.empty() || a.size() != b.size() || !std::equal(a.begin() + 1, a.end(), b.begin() + 1)) return std::nullopt;
  if (a.size() == 1 && (is_blocked(pair.a->type) || is_blocked(pair.b->type))) return std::nullopt;
  return tensor_pair{aligned.keep(first_rows(*pair.a, std::min(a[0], b[0]))),
                     aligned.keep(first_rows(*pair.b, std::min(a[0], b[0])))};
}

void compare_values(op_context& context, comparison& result, bool aligns) {
  scan_plan plan;
  plan.allowed = {context.task().amount("atol"), context.task().amount("rtol")};
  result.has_tolerance = plan.allowed.absolute != 0 || plan.allowed.relative != 0;
  auto const is_comparable = [](tensor_pair const& pair) {
    return is_decodable(pair.a->type) && is_decodable(pair.b->type);
  };
  std::vector<difference*> results;
  auto const compare = [&](tensor_pair const& pair, difference& into) {
    into.count = pair.a->count();
    results.push_back(&into);
    plan.items.push_back({.inputs = {pair.a, pair.b}, .wanted = {.pair_sums = true}});
  };
  result.compared.reserve(result.aligned.names.pairs.size());
  for (tensor_pair const& pair : result.aligned.names.pairs) {
    if (!pair.same_shape()) continue;
    is_comparable(pair) ? compare(pair, result.compared.emplace_back(compared_pair{pair}).found)
                        : result.not_compared.push_back(pair.a);
  }
  for (mismatched_pair& entry : result.mismatched) {
    if (!aligns || entry.pair.same_shape() || !is_comparable(entry.pair)) continue;
    if (auto const rows = shared_rows(entry.pair, result.aligned)) compare(*rows, entry.shared_rows.emplace());
  }
  plan.deliver = [&](std::size_t i, scan_result const& found) { results[i]->sums = found.pairs[0]; };
  context.runner().scan(plan);
  for (compared_pair const& entry : result.compared) result.total.merge(entry.found);
  find_causes(context.runner(), result);
  if (!result.not_compared.empty()) {
    context.warn(
        formatted("not compared, since their dtype is unsupported: {}", join_some(names_of(result.not_compared))));
  }
}

bool fails_check(comparison const& c) {
  return !c.aligned.names.only_in_a.empty() || !c.aligned.names.only_in_b.empty() || !c.not_compared.empty() ||
         c.total.sums.changed != 0 ||
         std::any_of(c.mismatched.begin(), c.mismatched.end(),
                     [](mismatched_pair const& entry) { return !entry.pair.same_shape(); });
}

report run_diff(op_context& context) {
  job const& task = context.task();
  auto const result = std::make_shared<comparison>();
  result->inputs = context.open_inputs();
  model const& a = result->inputs[0];
  model const& b = result->inputs[1];
  result->second =
      with_context(b.path, [&] { return rename_tensors(b.tensors, parse_renames(task.option("rename").texts())); });
  bool const aligns = task.option("align").text() == "auto";
  result->aligned = align({*a.index, a.tensors}, {*b.index, result->second.tensors},
                          aligns ? alignment_depth::values : alignment_depth::none);
  for (std::string const& warning : result->aligned.warnings) context.warn(warning);
  for (tensor_pair const& pair : result->aligned.names.pairs) {
    if (pair.a->type != pair.b->type || !pair.same_shape()) result->mismatched.push_back({pair});
  }
  if (result->aligned.names.pairs.empty()) {
    context.warn(
        formatted("{} and {} have no tensor name in common; --rename OLD=NEW pairs names that differ", a.path, b.path));
  }
  result->structure_only = task.flag("structure_only");
  if (!result->structure_only) compare_values(context, *result, aligns);

  report shown = report_comparison(result);
  shown.check_failed = task.flag("check") && fails_check(*result);
  if (shown.check_failed) shown.mood = tone::bad;
  return shown;
}

void prepare_diff(job& task) {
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
                  align_option("pair names across wrappers, and undo conversions", "auto"),
                  rename_option("B"),
                  {.name = "file1", .kind = input_path, .placeholder = "A", .help = "another way to name A"},
                  {.name = "file2", .kind = input_path, .placeholder = "B", .help = "another way to name B"},
              },
          .run = run_diff,
          .prepare = prepare_diff,
          .reads_headers_only = [](job const& task) { return task.flag("structure_only"); },
          .has_input_options = true};
}

}  // namespace gpudiff
