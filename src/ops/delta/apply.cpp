#include <set>

#include "core/json.hpp"
#include "core/text.hpp"
#include "formats/delta_keys.hpp"
#include "formats/exact_delta/read.hpp"
#include "ops/adapters/adapter_ops.hpp"
#include "ops/adapters/baked_model.hpp"
#include "ops/delta/side_files.hpp"
#include "ops/framework/declarations.hpp"
#include "ops/framework/writing.hpp"

namespace gpudiff {
namespace {

constexpr char const* wrong_base_remedy = "give the base that it was made from, or {}";

output_tensor sum_of(tensor const& base, tensor const& step, dtype type, double scale) {
  return {{step.name, type, step.dims}, {&base, &step}, kernels::transform_op::add, scale};
}

bool adds_to(tensor const* base, tensor const& step) {
  return base != nullptr && base->dims == step.dims && is_fractional(base->type) && is_fractional(step.type);
}

/// The original script's deltas say nothing of themselves.
std::vector<output_tensor> unrecorded_tensors(op_context& context, model const& base, model const& delta) {
  context.warn(formatted(
      "{}: it does not record its base, so the base is not checked, and removed or skipped tensors stay as they are",
      delta.path));
  std::vector<output_tensor> tensors;
  std::size_t shared = 0;
  for (tensor const& step : delta.index->tensors) {
    tensor const* const own = base.index->find(step.name);
    if (own != nullptr && !adds_to(own, step))
      fail(errc::refused, "{}: this is the wrong base: tensor '{}' of {} cannot be added to it", base.path, step.name,
           delta.path);
    tensors.push_back(own != nullptr ? sum_of(*own, step, own->type, context.task().amount("scale")) : copy_of(step));
    shared += own != nullptr ? 1 : 0;
  }
  if (shared == 0)
    context.refuse(guard::wrong_base, formatted("{} and {} have no tensor name in common", base.path, delta.path),
                   wrong_base_remedy);
  for (tensor const& entry : base.index->tensors) {
    if (delta.index->find(entry.name) == nullptr) tensors.push_back(copy_of(entry));
  }
  return tensors;
}

std::vector<output_tensor> recorded_tensors(op_context& context, model const& base, model const& delta,
                                            value const& recipe) {
  std::map<std::string, std::string> base_names;
  for (member const& entry : recipe["base_names"].members()) base_names[entry.key] = entry.content.text();
  auto const set_of = [&](char const* key) {
    std::vector<std::string> const names = recipe[key].texts();
    return std::set<std::string>{names.begin(), names.end()};
  };
  std::set<std::string> const whole = set_of("whole");
  std::set<std::string> settled = set_of("removed");
  auto const in_base = [&](std::string const& name) {
    return base.index->find(*settled.insert(base_names.contains(name) ? base_names[name] : name).first);
  };

  std::vector<output_tensor> tensors;
  for (auto const& [type_name, names] : recipe["dtypes"].members()) {
    for (std::string const& name : names.texts()) {
      std::optional<dtype> const type = dtype_named(type_name);
      tensor const* const step = delta.index->find(name);
      if (step == nullptr || !type)
        fail(errc::corrupt_file, "{}: the delta is damaged: it lacks tensor '{}'", delta.path, name);
      tensor const* const own = in_base(name);
      if (!whole.contains(name) && !adds_to(own, *step))
        fail(errc::refused, "{}: this is the wrong base for {}: it has no tensor '{}' of that shape", base.path,
             delta.path, name);
      tensors.push_back(whole.contains(name) ? cast_of(*step, *type)
                                             : sum_of(*own, *step, *type, context.task().amount("scale")));
    }
  }
  for (std::string const& name : set_of("skipped")) {
    if (tensor const* const own = in_base(name)) tensors.push_back(copy_of(*own, name));
  }
  for (tensor const& entry : base.index->tensors) {
    if (!settled.contains(entry.name)) tensors.push_back(copy_of(entry));  // What a filter left out.
  }
  return tensors;
}

/// --include and --exclude choose among the result's tensors.
void keep_selected(op_context& context, std::vector<output_tensor>& tensors) {
  checkpoint result;
  for (output_tensor const& output : tensors) result.tensors.push_back({output.header, {}});
  std::set<std::string> selected;
  for (tensor const* entry : context.select(result)) selected.insert(entry->name);
  context.require_includes_matched();
  std::erase_if(tensors, [&](output_tensor const& output) { return !selected.contains(output.header.name); });
  std::ranges::sort(tensors, [](output_tensor const& a, output_tensor const& b) {
    return natural_less(a.header.name, b.header.name);
  });
}

/// Whether the delta records this base as release 0.1.0 saw it.
bool predates_extras(op_context& context, model const& base, model const& delta, digest_collector const& digests) {
  std::vector<tensor const*> seen = all_tensors(*base.index);
  std::erase_if(seen, [](tensor const* entry) { return entry->is_pickled_extra; });
  if (digests.model_digest_text(seen) != delta.index->metadata[delta_keys::base_digest].text()) return false;
  context.warn(formatted("{}: it knows nothing of the NumPy arrays and objects in {}", delta.path, base.path));
  return true;
}

/// The base is seen as it was when the delta was made.
std::vector<model> open_base_and_delta(op_context& context) {
  std::vector<model> inputs = context.open_inputs(selection::none);
  object const& recorded = inputs[1].index->metadata;
  if (recorded[delta_keys::base_digest].is_null() || !recorded[delta_keys::parts].is_null() ||
      (!inputs[0].index->differs_as_stored && !inputs[1].index->differs_as_stored))
    return inputs;
  context.choose_parts(part_choice::stored);
  return context.open_inputs(selection::none);
}

report run_apply(op_context& context) {
  std::vector<model> const inputs = open_base_and_delta(context);
  model const& base = inputs[0];
  model const& delta = inputs[1];
  object const& recorded = delta.index->metadata;
  using version = delta_keys::version;
  std::optional<version> const format = enum_named<version>(recorded[delta_keys::format].text());
  // The difference of two adapters has an adapter's names too.
  if (format == version::unrecorded && !adapters::read_adapter(*base.index, base.tensors)) {
    if (auto updates = adapter_in(context, delta)) return apply_adapter(context, inputs, std::move(*updates));
  }
  if (recorded[delta_keys::incomplete].text() == "1") {
    context.refuse(guard::incomplete,
                   formatted("{}: the delta is incomplete: it was filtered, or skipped a changed tensor", delta.path),
                   "make it again with --exact, or give {}");
  }

  output_request request;
  checkpoint tuned;
  if (format == version::exact) {
    if (context.task().amount("scale") != 1)
      fail(errc::usage, "{}: an exact delta cannot be scaled; a plain one can", delta.path);
    tuned =
        with_context(base.path + " with " + delta.path, [&] { return exact::open_tuned(*delta.index, *base.index); });
    for (tensor const& entry : tuned.tensors) request.tensors.push_back(copy_of(entry));
    request.metadata = tuned.metadata;
    request.digested = all_tensors(tuned);
  } else if (format == version::plain) {
    value const recipe = with_context(delta.path + ": the delta is damaged",
                                      [&] { return parse_json(recorded[delta_keys::recipe].text()); });
    request.tensors = recorded_tensors(context, base, delta, recipe);
    request.metadata = recipe["metadata"].members();
  } else if (format == version::unrecorded) {
    request.tensors = unrecorded_tensors(context, base, delta);
  } else {
    fail(errc::unsupported, "{}: its format '{}' is newer than this gpudiff", delta.path,
         recorded[delta_keys::format].text());
  }
  keep_selected(context, request.tensors);
  if (context.task().writes_folder()) request.beside = restore_side_files(context, base, delta);
  std::vector<tensor const*> const base_tensors = all_tensors(*base.index);
  if (format != version::unrecorded)
    request.digested.insert(request.digested.end(), base_tensors.begin(), base_tensors.end());
  request.before_commit = [&](digest_collector const& digests, object& /*metadata*/) {
    if (format == version::unrecorded) return;
    if (std::string const found = digests.model_digest_text(base_tensors);
        found != recorded[delta_keys::base_digest].text() && !predates_extras(context, base, delta, digests)) {
      return context.refuse(guard::wrong_base,
                            formatted("{}: this is the wrong base for {}: its digest is {}, not {}", base.path,
                                      delta.path, found, recorded[delta_keys::base_digest].text()),
                            wrong_base_remedy);
    }
    if (format == version::exact &&
        digests.model_digest_text(all_tensors(tuned)) != recorded[delta_keys::tuned_digest].text()) {
      fail(errc::corrupt_file, "{}: the delta is damaged: the result does not have the tuned model's digest",
           delta.path);
    }
  };
  report result = write_output(context, inputs, std::move(request));
  // No warning, since a manifest's default for its deltas also reaches this op.
  if (!context.task().option("dtype").is_null())
    result.notes.emplace_back("--dtype is for an adapter; a delta restores its model's dtypes.");
  return result;
}

}  // namespace

op_spec apply_op() {
  return {
      .name = "apply",
      .summary = "write BASE plus DELTA, which may be a LoRA",
      .inputs = {"BASE", "DELTA"},
      .writes = true,
      .options = {{"scale", option_kind::number, "X", "multiply a plain delta or an adapter by this", 1},
                  {"dtype", option_kind::float_dtype, "T", "with an adapter: for float tensors (default: the base's)"}},
      .run = run_apply,
      .exact_deltas = exact_delta_use::last_input};
}

}  // namespace gpudiff
