#include <algorithm>

#include "content/pair_by_content.hpp"
#include "core/prefault.hpp"
#include "core/text.hpp"
#include "formats/folders/settings.hpp"
#include "models/settings/tokenizer.hpp"
#include "ops/diff/adapter_checks.hpp"
#include "ops/diff/comparison.hpp"
#include "ops/diff/digests.hpp"
#include "ops/diff/measure_pairs.hpp"
#include "ops/diff/verdict.hpp"
#include "ops/framework/declarations.hpp"

namespace gpudiff {
namespace {

/// The tensors of an unknown quantization may be the weights that the other side seems to have alone.
void set_aside_unknown_packings(comparison& result) {
  for (auto* side : {&result.aligned.only_in_a, &result.aligned.only_in_b}) {
    auto const is_unknown = [](tensor const* entry) { return !entry->is_understood(); };
    std::copy_if(side->begin(), side->end(), std::back_inserter(result.not_compared), is_unknown);
    std::erase_if(*side, is_unknown);
  }
  std::ranges::stable_sort(result.not_compared,
                           [](tensor const* x, tensor const* y) { return natural_less(x->name, y->name); });
}

/// B's tokenizer goes first, since it may have more tokens.
void label_tokens(op_context& context, comparison& result) {
  token_labeller of_a{context, result.inputs[0]};
  token_labeller of_b{context, result.inputs[1]};
  auto const label = [&](auto& entries) {
    for (auto& entry : entries) {
      if (!entry.inside) continue;
      of_b.label(entry.pair.b->name, *entry.inside);
      of_a.label(entry.pair.a->name, *entry.inside);
    }
  };
  label(result.compared);
  label(result.mismatched);
}

void add_up(comparison& result) {
  for (compared_pair const& entry : result.compared) {
    result.total.merge(entry.found);
    if (entry.is_learned) result.learned.merge(entry.found);
  }
  if (result.learned.count == 0) result.learned = result.total;
}

void compare_values(op_context& context, comparison& result, pairing_options const& options) {
  kernels::tolerance const allowed{context.task().amount("atol"), context.task().amount("rtol")};
  result.has_tolerance = allowed != kernels::tolerance{};
  reserve_filled(result.compared, result.aligned.pairs.size());
  for (tensor_pair const& pair : result.aligned.pairs) {
    if (!pair.same_shape() && pair.is_understood()) continue;
    if (pair.is_comparable()) {
      result.compared.push_back({pair});
    } else {
      result.not_compared.push_back(pair.a);
    }
  }
  set_aside_unknown_packings(result);
  measure_pairs(context, result, allowed, options);
  label_tokens(context, result);
  add_up(result);
  find_causes(context.runner(), result);
  find_swaps(context.runner(), result);
  if (!result.not_compared.empty()) {
    context.warn(formatted("not compared, since their dtype or quantization is unsupported: {}",
                           join_some(names_of(result.not_compared))));
  }
}

void warn_of_rescaling(op_context& context, comparison const& result) {
  auto const is_rescaled = [](tensor const* entry) { return entry->is_packed() && entry->packed_as->is_rescaled; };
  for (tensor_pair const& pair : result.aligned.pairs) {
    if (is_rescaled(pair.a) == is_rescaled(pair.b)) continue;
    return context.warn(
        formatted("{} rescales channels, and the norm or layer before them, so its distance from the base is not pure "
                  "quantization error",
                  (is_rescaled(pair.a) ? pair.a : pair.b)->type_name()));
  }
}

void pair_inputs(op_context& context, comparison& result, pairing_options const& options) {
  model const& a = result.inputs[0];
  model const& b = result.inputs[1];
  result.aligned = pair_models(a, b, options);
  // Adapters are compared by their modules, whatever the names of their factors.
  if (options.depth == pairing_depth::values && !result.structure_only && !result.by_digests && !result.modules &&
      !result.expected)
    content::pair_by_content(context.runner(), result.aligned);
  for (notice const& found : result.aligned.notices) context.warn(found.message());
  for (tensor_pair const& pair : result.aligned.pairs) {
    if (has_shapes(result) && (!pair.same_type() || !pair.same_shape())) result.mismatched.push_back({pair});
  }
  if (result.aligned.pairs.empty() && !result.modules) {
    context.warn(
        formatted("{} and {} have no tensor name in common; --rename OLD=NEW pairs names that differ", a.path, b.path));
  }
  warn_of_rescaling(context, result);
  for (model const* input : {&a, &b}) {
    for (std::string const& name : unread_weights_of(*input->index))
      result.unread.push_back(name + (input == &a ? " in A" : " in B"));
  }
}

/// Without a config or GGUF metadata on both sides, no loader is known whose other files could be compared.
void compare_all_settings(op_context& context, comparison& result) {
  std::array sources{settings_source{*result.inputs[0].index}, settings_source{*result.inputs[1].index}};
  auto const has_settings = [](settings_source const& source) {
    return !source.index.settings.empty() || source.index.format == file_format::gguf;
  };
  for (std::size_t side = 0;
       side < 2 && !result.weights_only && !result.by_digests && std::ranges::all_of(sources, has_settings); ++side) {
    if (sources[side].index.format != file_format::gguf)
      sources[side].files = context.open_side_files(result.inputs[side], holds_settings);
  }
  if (result.expected && !result.weights_only) replace_tokenizer(sources[0].files, result.expected->tokenizer);
  result.settings = compare_settings(sources[0], sources[1], result.aligned.component_prefix);
  for (setting_difference& entry : result.settings.differences) {
    // An adapter may bring tokens and labels, and then the shapes show whether B has them.
    bool const is_new_label = entry.key.starts_with("id2label.") && (entry.a.is_null() || entry.b.is_null());
    if (result.expected && (entry.key.ends_with("vocab_size") || is_new_label)) entry.changes_output = false;
  }
  for (std::string const& problem : result.settings.problems) context.warn(problem);
}

check_terms terms_of(job const& task) {
  return {task.flag("allow_rounding"), task.option("max_rel_l2").if_number(), task.flag("same_dtypes"),
          task.flag("same_config")};
}

/// Terms would mean nothing without a check, and a script that gives them counts on one.
bool checks(job const& task) { return task.flag("check") || terms_of(task) != check_terms{}; }

report run_diff(op_context& context) {
  job const& task = context.task();
  bool const aligns = task.option("align").text() == "auto";
  pairing_options const options{aligns ? pairing_depth::values : pairing_depth::equal_names,
                                parse_renames(task.option("rename").texts())};
  check_terms const terms = terms_of(task);
  auto const result = std::make_shared<comparison>();
  result->inputs = context.open_inputs(selection::all_inputs, aligns ? view::decoded : view::stored);
  result->by_digests = prepare_for_digests(context, result->inputs);
  for (model const& input : result->inputs) {
    if (terms.same_config) require_readable_settings(*input.index);
  }
  if (!task.option("adapter").is_null()) {
    expect_merge(context, *result);
  } else {
    compare_modules(context, *result);
  }
  result->structure_only = task.flag("structure_only");
  pair_inputs(context, *result, options);
  result->weights_only = task.flag("weights_only") || result->structure_only;
  compare_all_settings(context, *result);
  if (terms.same_config && result->settings.is_empty)
    context.warn("--same-config compared nothing: neither input has a config.json or GGUF metadata");
  if (!result->structure_only && result->by_digests) {
    compare_digests(context, *result);
  } else if (!result->structure_only) {
    compare_values(context, *result, options);
  }
  std::vector<check_failure> failures;
  if (checks(task)) failures = failures_of(*result, terms);
  bool const fails = !failures.empty();
  if (terms != check_terms{} || (result->by_digests && checks(task))) result->failures = std::move(failures);

  report shown = report_comparison(result);
  present_modules(*result, shown);
  shown.check_failed = fails;
  if (fails) shown.mood = tone::bad;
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
                  {.name = "check", .help = "exit 1 if a tensor, a setting or the tokenizer differs"},
                  {.name = "weights_only", .help = "let no setting or tokenizer count as a difference"},
                  {.name = "allow_rounding", .help = "check, and pass pairs whose error is what their types explain"},
                  {"max_rel_l2", amount, "X", "check, and pass pairs whose rel_l2 is at most X"},
                  {.name = "same_dtypes", .help = "check, and also fail if a dtype differs"},
                  {.name = "same_config",
                   .help = "check, and also fail if a harmless setting differs, or one side has none"},
                  {"atol", amount, "X", "a value has changed if |b - a| > atol + rtol * |a|", 0},
                  {"rtol", amount, "X", "see --atol", 0},
                  {.name = "inside", .help = "say which tokens, heads, experts or rows changed"},
                  {.name = "structure_only", .help = "compare names, shapes and dtypes, from the headers alone"},
                  align_option("pair across wrappers and by content, and undo conversions", "auto"),
                  rename_option("B"),
                  {.name = "adapter",
                   .kind = input_path,
                   .placeholder = "ADAPTER",
                   .help = "compare B with A plus this LoRA",
                   .is_checkpoint = true},
                  {"scale", number, "X", "with --adapter: the scale of the merge", 1},
                  {"file1", input_path, "A", "another way to name A"},
                  {"file2", input_path, "B", "another way to name B"},
              },
          .run = run_diff,
          .prepare = prepare_diff,
          .reads_headers_only = [](job const& task) { return task.flag("structure_only"); },
          .is_check = checks,
          .has_input_options = true};
}

}  // namespace gpudiff
