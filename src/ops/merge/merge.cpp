#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "core/json.hpp"
#include "core/text.hpp"
#include "formats/delta_keys.hpp"
#include "io/paths.hpp"
#include "ops/framework/declarations.hpp"
#include "ops/framework/writing.hpp"
#include "ops/merge/ingredients.hpp"
#include "ops/merge/mismatches.hpp"
#include "ops/merge/recipe.hpp"
#include "weights/packed_source.hpp"

namespace gpudiff {
namespace {

/// With its guard overridden: a NaN shows only once its tensor is being written, so the output is begun again without
/// it.
struct start_over : std::exception {};

/// Deltas of one base combine to another delta of it. A delta is no model, and no method with a base wants one.
void guard_deltas(op_context& context, std::vector<model> const& inputs) {
  auto const base_of = [](model const& input) { return input.index->metadata[delta_keys::base_digest].text(); };
  for (model const& input : inputs) {
    if (!base_of(input).empty() && method_takes(method_of(context.task()), "base")) {
      context.refuse(
          guard::mixed_deltas, formatted("{}: this is a delta, and this method takes whole models", input.path),
          "apply it to its base first, or merge deltas with --method linear and apply the result, or give {}");
    } else if (base_of(input) != base_of(inputs[0])) {
      context.refuse(guard::mixed_deltas,
                     formatted("{} and {} are not deltas of one base, nor both models", inputs[0].path, input.path),
                     "give {} to merge them anyway");
    }
  }
}

class merger {
 public:
  merger(op_context& context, std::vector<model> const& inputs)
      : context_{context},
        inputs_{inputs},
        recipe_{context.task(), inputs.size()},
        found_{match_tensors(context, inputs)},
        decoded_type_{type_for_decoded(*inputs[0].index)} {}

  report run() {
    for (;;) {
      try {
        return write();
      } catch (start_over const&) {
        for (auto const& [name, problem] : std::exchange(spoiled_, {})) {
          found_.skipped.insert(name);
          context_.warn(problem);
        }
      }
    }
  }

 private:
  output_request request_for_tensors() {
    std::optional<dtype> const wanted = context_.task().type_option("dtype");
    output_request request;
    std::uint64_t bytes = 0;
    merged_ = 0;
    for (std::vector<tensor const*> const& matches : found_.tensors) {
      tensor const& own = *matches[0];
      output_tensor& output = request.tensors.emplace_back(
          cast_of(own, type_after_cast(own, wanted.value_or(is_coded(own) ? decoded_type_ : own.type))));
      if (matches.size() != inputs_.size() || found_.skipped.contains(own.name)) continue;
      output.inputs = matches;
      output.combined = &recipe_.common();
      ++merged_;
      for (tensor const* input : matches) bytes += weights::stored_bytes(*input);
    }
    if (merged_ == 0) fail(errc::refused, "{}: it has no float tensor to merge with the other inputs", inputs_[0].path);
    context_.runner().expect(recipe_.passes() * bytes);
    request.is_decoded =
        inputs_[0].is_packed() && std::ranges::all_of(inputs_[0].index->tensors, &tensor::is_understood);
    return request;
  }

  void fit(std::span<output_tensor const> tensors, std::span<combination const*> combinations) {
    std::vector<output_tensor const*> combined;
    for (output_tensor const& output : tensors) {
      if (output.combined != nullptr) combined.push_back(&output);
    }
    fitted_.assign(combined.size(), recipe_.common());
    recipe_.fit(context_.runner(), combined, fitted_);
    for (std::size_t i = 0; i < combined.size(); ++i)
      combinations[static_cast<std::size_t>(combined[i] - tensors.data())] = &fitted_[i];
  }

  void note_spoiled(output_tensor const& output, std::size_t input) {
    std::string const problem = formatted("{}: tensor '{}' has NaN, or an infinity that other inputs lack",
                                          inputs_[input].path, output.inputs[input]->name);
    std::lock_guard const lock{mutex_};
    spoiled_.emplace(output.header.name,
                     context_.guards().pass(guard::non_finite, problem,
                                            "leave it out with --exclude, or give {} to keep the first input's"));
  }

  /// Before the scan the digests are zeros, of the same length.
  [[nodiscard]] object record(digest_collector const* digests) const {
    object whole{{"format", "merge/1"}};
    for (member const& entry : recipe_.described()) whole.add(entry.key, entry.content);
    array described;
    for (model const& input : inputs_) {
      described.emplace_back(object{
          {"name", file_name_of(input.path)},
          {"digest", digests != nullptr ? digests->model_digest_text(all_tensors(*input.stored)) : digest_text({})}});
    }
    if (recipe_.common().rule.has_base) {
      whole.add("base", described[0]);
      described.erase(described.begin());
    }
    whole.add("models", std::move(described));
    return whole;
  }

  report write() {
    output_request request = request_for_tensors();
    request.extra_metadata = {{merge_key, to_json(record(nullptr))}};
    for (model const& input : inputs_) {
      for (tensor const& entry : input.stored->tensors) request.digested.push_back(&entry);
      if (input.index->metadata[delta_keys::incomplete].text() == "1")
        request.extra_metadata.set(delta_keys::incomplete, "1");
    }
    if (recipe_.looks_first()) request.combining.prepare = std::bind_front(&merger::fit, this);
    request.combining.on_spoiled = std::bind_front(&merger::note_spoiled, this);
    object recorded;
    request.before_commit = [&](digest_collector const& digests, object& metadata) {
      if (!spoiled_.empty()) throw start_over{};
      recorded = record(&digests);
      metadata.set(merge_key, to_json(recorded));
    };
    report result = write_output(context_, inputs_, std::move(request));
    result.notes.insert(result.notes.begin(),
                        formatted("Merged {} of {} by {}; any others are those of {}.", counted(merged_, "tensor"),
                                  counted(inputs_.size(), "model"), recorded["method"].text(), inputs_[0].path));
    result.data.add("recipe", std::move(recorded));
    result.data.add("merged", merged_);
    std::vector<std::string> skipped{found_.skipped.begin(), found_.skipped.end()};
    sort_naturally(skipped);
    add_names(result, "skipped", skipped, "Skipped");
    return result;
  }

  op_context& context_;
  std::vector<model> const& inputs_;
  merge_recipe recipe_;
  ingredients found_;
  /// For the first input's quantized tensors, without --dtype.
  dtype decoded_type_;
  std::size_t merged_ = 0;
  std::vector<combination> fitted_;  ///< of the tensors that are being written
  std::mutex mutex_;
  std::map<std::string, std::string> spoiled_;
};

report run_merge(op_context& context) {
  std::vector<model> const inputs = context.open_inputs(selection::all_inputs, view::decoded);
  guard_deltas(context, inputs);
  require_matching_adapters(context, inputs);
  return merger{context, inputs}.run();
}

/// The base becomes the first input, so that guards, resuming and sharing know it as one.
void prepare_merge(job& task) {
  merge_method const method = method_of(task);
  for (member const& given : task.options) {
    if (!method_takes(method, given.key))
      fail(errc::usage, "{} is no option of the method {}; --help says whose it is", flag_of(given.key),
           name_of(method));
  }
  if (task.amount("density") == 0 || task.amount("density") > 1)
    fail(errc::usage, "--density is the share of values that are kept: above 0, and at most 1");
  if (!method_takes(method, "base") || task.inputs.empty()) return;
  std::string const base = task.option("base").text();
  if (base.empty()) fail(errc::usage, "{} needs --base, the model that the others were tuned from", name_of(method));
  if (base.find_first_of("*?") != std::string::npos && !task.files->status(task.resolve(base)))
    fail(errc::usage, "--base '{}' must name one model, and is no glob", base);
  task.inputs.insert(task.inputs.begin(), base);
  task.options.erase("base");
}

}  // namespace

op_spec merge_op() {
  using enum option_kind;
  constexpr auto methods = names_of_enum(merge_method{});
  return {.name = "merge",
          .summary = "combine models, or average a run's checkpoints",
          .inputs = {"MODEL"},
          .takes_many = true,
          .writes = true,
          .options = {{.name = "method",
                       .kind = choice,
                       .placeholder = "NAME",
                       .help = "linear, slerp, or with --base: task_arithmetic, ties, dare_linear, dare_ties",
                       .fallback = "linear",
                       .choices = {methods.begin(), methods.end()}},
                      {"weights", numbers, "W,W,...", "one for each model, not for slerp (default: 1 each)"},
                      {"t", number, "X", "for slerp: 0 gives the first model, and 1 the second", 0.5},
                      {"base", input_path, "BASE", "the model that the others were tuned from"},
                      {"scale", number, "X", "with --base: multiply what is added to it by this", 1},
                      {"density", amount, "X", "for ties and dare: the share of each model's differences to keep", 1},
                      {"seed", whole_number, "N", "for dare: chooses which are kept", 0},
                      {"last", positive_count, "N", "of a run folder, take only the newest checkpoints"},
                      {"dtype", float_dtype, "T", "for float tensors (default: the first input's, or the base's)"}},
          .run = run_merge,
          .prepare = prepare_merge,
          .checkpoints_of = checkpoints_to_merge};
}

}  // namespace gpudiff
