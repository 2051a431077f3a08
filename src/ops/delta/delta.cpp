#include <algorithm>

#include "core/json.hpp"
#include "core/text.hpp"
#include "engine/write/exact_delta.hpp"
#include "formats/containers.hpp"
#include "formats/delta_keys.hpp"
#include "formats/folders/folder.hpp"
#include "io/paths.hpp"
#include "models/pair_models.hpp"
#include "ops/adapters/adapter_ops.hpp"
#include "ops/delta/side_files.hpp"
#include "ops/framework/declarations.hpp"
#include "ops/framework/writing.hpp"

namespace gpudiff {
namespace {

struct delta_job {
  op_context& context;
  std::vector<model> inputs;
  pairing aligned;
  std::vector<std::string> diffed{};
  std::vector<std::string> skipped{};

  [[nodiscard]] bool is_filtered() const {
    return std::ranges::any_of(inputs, [](model const& m) { return m.tensors.size() != m.index->tensors.size(); });
  }

  void record_parts(object& metadata) const {
    metadata.erase(delta_keys::parts);
    if (std::ranges::any_of(inputs, [](model const& m) { return m.index->differs_as_stored; }))
      metadata.set(delta_keys::parts, name_of(part_choice::loaded));
  }

  /// A tied head is paired with a stand-in under its own name; the delta must name the base's real tensor.
  [[nodiscard]] tensor const* in_base(tensor const* paired) const {
    if (tensor const* const named = inputs[0].index->find(paired->name)) return named;
    return *std::ranges::find(inputs[0].tensors, identity_of(*paired), [](tensor const* t) { return identity_of(*t); });
  }
};

report write_exact(delta_job& d) {
  job const& task = d.context.task();
  std::vector<exact::indexed_file> side_files = index_side_files(d.context, d.inputs[0], d.inputs[1]);
  exact::delta_plan plan{checked_target(d.context),
                         {},
                         all_tensors(*d.inputs[0].index),
                         without_own_hashes(d.inputs[0].index->metadata),
                         d.inputs[1].index->metadata,
                         std::move(side_files),
                         [&] { d.context.require_inputs_unchanged(); }};
  plan.metadata.set(delta_keys::incomplete, d.is_filtered() ? "1" : "0");
  d.record_parts(plan.metadata);
  std::map<tensor const*, tensor const*> base_of;
  for (tensor_pair const& pair : d.aligned.pairs) base_of[pair.b] = d.in_base(pair.a);
  std::vector<tensor_header> headers;
  for (tensor const* tuned : d.inputs[1].tensors) {
    if (is_quantized(tuned->type)) {
      fail(errc::refused,
           "{}: tensor '{}' is quantized, which apply could not write; cast the model with a --dtype first",
           d.inputs[1].path, tuned->name);
    }
    if (base_of.contains(tuned)) d.diffed.push_back(tuned->name);
    plan.tensors.push_back({tuned, base_of[tuned]});
    headers.push_back(*tuned);
  }
  std::uint64_t const bytes = exact::write_delta(d.context.runner(), plan);
  rewrite_result const written{{{exact::file_name, bytes}}, std::vector<kernels::loss_partial>(plan.tensors.size())};
  report result = describe_output(task, d.inputs, std::move(headers), written);
  if (task.writes_folder()) describe_folder(result, written.files, {});
  if (task.writes_folder() && bytes > task.option("shard_size").if_count().value_or(bytes))
    d.context.warn(formatted("{}: an exact delta is one file, whatever --shard-size says", task.output()));
  double const share = static_cast<double>(bytes) / static_cast<double>(d.inputs[1].bytes());
  result.notes.push_back(
      formatted("An exact delta, {} of the tuned model's size.", cell_text(share, cell_style::percent)));
  return result;
}

/// What `apply` needs besides the tensors.
object recipe_of(delta_job const& d, std::map<std::string, array> const& names_by_dtype, object base_names) {
  object dtypes;
  for (auto const& [type, names] : names_by_dtype) dtypes.add(type, names);
  return {{"dtypes", std::move(dtypes)},
          {"base_names", std::move(base_names)},
          {"whole", names_of(d.aligned.only_in_b)},
          {"removed", names_of(d.aligned.only_in_a)},
          {"skipped", d.skipped},
          {"metadata", without_own_hashes(d.inputs[1].index->metadata)}};
}

report write_plain(delta_job& d) {
  dtype const type = d.context.task().type_option("dtype").value_or(dtype::f32);
  output_request request{.digested = all_tensors(*d.inputs[0].index)};
  std::map<std::string, array> names_by_dtype;
  auto const note_dtype = [&](tensor const& tuned) {
    names_by_dtype[std::string{name_of(is_blocked(tuned.type) ? dtype::f32 : tuned.type)}].emplace_back(tuned.name);
  };
  object base_names;
  std::vector<tensor_pair> left_out;
  for (tensor_pair pair : d.aligned.pairs) {
    pair.a = d.in_base(pair.a);
    if (pair.a->name != pair.b->name) base_names.add(pair.b->name, pair.a->name);
    if (pair.same_shape() && is_fractional(pair.a->type) && is_fractional(pair.b->type)) {
      request.tensors.push_back(
          {{pair.b->name, type, pair.b->dims}, {pair.a, pair.b}, kernels::transform_op::subtract});
      d.diffed.push_back(pair.b->name);
      note_dtype(*pair.b);
    } else {
      left_out.push_back(pair);
      d.skipped.push_back(pair.b->name);
      request.digested.push_back(pair.b);
    }
  }
  for (tensor const* added : d.aligned.only_in_b) {
    request.tensors.push_back(cast_of(*added, is_fractional(added->type) ? type : added->type));
    note_dtype(*added);
  }
  request.extra_metadata = {{delta_keys::format, name_of(delta_keys::version::plain)},
                            {delta_keys::base_digest, digest_text({})},
                            {delta_keys::incomplete, "0"},
                            {delta_keys::recipe, to_json(recipe_of(d, names_by_dtype, std::move(base_names)))}};
  d.record_parts(request.extra_metadata);
  if (d.context.task().writes_folder()) request.beside = companions_of(d.context, d.inputs[1]);
  request.before_commit = [&](digest_collector const& digests, object& metadata) {
    std::vector<std::string> lost;
    for (tensor_pair const& pair : left_out) {
      if (digests.of(pair.a) != digests.of(pair.b)) lost.push_back(pair.b->name);
    }
    metadata.set(delta_keys::base_digest, digests.model_digest_text(all_tensors(*d.inputs[0].index)));
    metadata.set(delta_keys::incomplete, lost.empty() && !d.is_filtered() ? "0" : "1");
    if (!lost.empty())
      d.context.warn(
          formatted("the delta is incomplete: it skips the changed integers or shape of {}; --exact keeps everything",
                    join_some(lost)));
  };
  report result = write_output(d.context, d.inputs, std::move(request));
  result.notes.insert(result.notes.begin(),
                      formatted("Tuned minus base in {}: {}.", name_of(type), counted(d.diffed.size(), "tensor")));
  return result;
}

report run_delta(op_context& context) {
  job const& task = context.task();
  if (writes_adapter(task)) return extract_adapter(context);
  std::vector<model> const inputs = context.open_inputs();
  delta_job d{context, inputs,
              pair_models(inputs[0], inputs[1],
                          {task.option("align").text() == "auto" ? pairing_depth::ties : pairing_depth::equal_names})};
  if (d.aligned.pairs.empty()) {
    context.warn(
        formatted("{} and {} have no tensor name in common, so the delta holds the whole tuned model; try --align auto",
                  inputs[0].path, inputs[1].path));
  }
  report result = task.flag("exact") ? write_exact(d) : write_plain(d);
  sort_naturally(d.diffed);
  add_names(result, "diffed", d.diffed);
  add_names(result, "added", names_of(d.aligned.only_in_b), "Only in the tuned model, stored whole");
  add_names(result, "removed", names_of(d.aligned.only_in_a), "Only in the base model, left out");
  add_names(result, "skipped", d.skipped, "Skipped");
  return result;
}

std::string default_output(job const& task) {
  return formatted("model_deltas/delta_{}.safetensors", checkpoint_stem(task.inputs[1]));
}

void prepare_delta(job& task) {
  check_adapter_output_options(task);
  if (writes_adapter(task) && (task.option("rank").is_null() || task.flag("exact")))
    fail(errc::usage, "a LoRA needs --rank, the most that a module may get, and cannot be --exact");
  std::string const& output = task.option("output").text();
  if (task.flag("exact") && !output.empty() && !names_folder(output) &&
      format_named(output) != file_format::safetensors)
    fail(errc::usage, "{}: an exact delta is a .safetensors file", output);
}

}  // namespace

op_spec delta_op() {
  using enum option_kind;
  op_spec op{.name = "delta",
             .summary = "write TUNED minus BASE, whole or as a LoRA",
             .inputs = {"BASE", "TUNED"},
             .writes = true,
             .options = {{.name = "dtype",
                          .kind = float_dtype,
                          .placeholder = "T",
                          .help = "the dtype of the differences",
                          .fallback = "F32",
                          .aliases = {"save_dtype"}},
                         {.name = "exact", .help = "a compressed delta from which apply restores TUNED bit for bit"},
                         align_option("pair names across wrappers", "none")},
             .run = run_delta,
             .prepare = prepare_delta,
             .default_output = default_output,
             .runs_alone = writes_adapter};
  for (option_spec& option : adapter_output_options()) op.options.push_back(std::move(option));
  return op;
}

}  // namespace gpudiff
