#include "ops/framework/writing.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "core/ranges.hpp"
#include "core/text.hpp"
#include "formats/folders/model_config.hpp"
#include "models/settings/tokenizer.hpp"
#include "ops/framework/true_config.hpp"
#include "weights/scales.hpp"

namespace gpudiff {
namespace {

/// Keys that hash the file's own weights. Others, such as `ss_sd_model_hash`, are about another model and stay true.
constexpr std::array own_hash_keys{"sshs_model_hash", "sshs_legacy_hash", "modelspec.hash_sha256"};

bool copies_everything(model const& first, std::vector<output_tensor> const& tensors) {
  return tensors.size() == first.index->tensors.size() &&
         std::ranges::all_of(tensors, [&](output_tensor const& output) {
           return output.inputs.size() == 1 && output.inputs[0] == first.index->find(output.header.name) &&
                  output.header.type == output.inputs[0]->type && !output.inputs[0]->is_packed();
         });
}

/// Hashes of the data also go stale when only the order of tensors in the file changes.
bool keeps_file_order(model const& first) {
  std::vector<tensor const*> stored = first.tensors;
  std::ranges::sort(stored, [](tensor const* a, tensor const* b) { return a->where.offset < b->where.offset; });
  return first.index->files.size() == 1 && std::ranges::is_sorted(stored, [](tensor const* a, tensor const* b) {
           return a->type != b->type ? a->type > b->type : a->name < b->name;
         });
}

object metadata_for(model const& first, output_request const& request, bool is_folder) {
  bool const is_same_data = copies_everything(first, request.tensors) && keeps_file_order(first);
  object metadata = request.metadata.value_or(first.index->metadata);
  if (is_folder || (!request.metadata && !is_same_data)) metadata = without_own_hashes(std::move(metadata));
  if (request.is_decoded) metadata.erase("_quantization_metadata");
  for (member const& entry : request.extra_metadata) metadata.set(entry.key, entry.content);
  return metadata;
}

kernels::loss_partial total_loss(rewrite_result const& result) {
  kernels::loss_partial total{};
  for (kernels::loss_partial const& loss : result.losses) {
    total.overflowed += loss.overflowed;
    total.underflowed += loss.underflowed;
  }
  return total;
}

void guard_overflow(op_context& context, rewrite_plan const& plan, rewrite_result const& result) {
  std::vector<std::string> names;
  output_tensor const* first = nullptr;
  for (std::size_t i = 0; i < plan.tensors.size(); ++i) {
    if (result.losses[i].overflowed == 0) continue;
    names.push_back("'" + plan.tensors[i].header.name + "'");
    if (first == nullptr) first = &plan.tensors[i];
  }
  if (first == nullptr) return;
  context.refuse(
      guard::overflow,
      formatted("{}: overflow: {} too large for {} in {}", first->inputs.back()->where.data->origin(),
                counted(total_loss(result).overflowed, "value"), name_of(first->header.type), join_some(names)),
      "choose a dtype with more range, or give {} to write them anyway");
}

/// For an op on stored tensors: codes mean nothing without their scales, or beside changed ones.
void guard_split_weights(op_context& context, model const& input, std::vector<output_tensor> const& tensors) {
  if (!input.is_packed() || input.index != input.stored) return;
  std::map<tensor const*, bool> is_copied;
  for (output_tensor const& output : tensors) {
    for (tensor const* used : output.inputs)
      is_copied[used] = output.inputs.size() == 1 && output.header.type == used->type;
  }
  std::vector<std::string> split_weights;
  for (tensor const& weight : input.decoded.index->tensors) {
    if (auto const use = is_copied.find(weight.is_understood() ? nullptr : input.stored->find(weight.name));
        use != is_copied.end() && !use->second)
      split_weights.push_back(weight.name);
    if (!weight.is_packed()) continue;
    std::size_t used = 0;
    std::size_t copied = 0;
    for (std::string const& part : weight.packed_as->parts) {
      auto const found = is_copied.find(input.stored->find(part));
      used += found != is_copied.end() ? 1 : 0;
      copied += found != is_copied.end() && found->second ? 1 : 0;
    }
    if (used != 0 && copied != weight.packed_as->parts.size()) split_weights.push_back(weight.name);
  }
  if (split_weights.empty()) return;
  context.refuse(guard::packed,
                 formatted("{}: the stored codes and scales of {} would be used as plain numbers", input.path,
                           join_some(split_weights)),
                 "decode them first with cast --dtype, or give {}");
}

}  // namespace

output_tensor cast_of(tensor const& source, dtype type) { return {{source.name, type, source.dims}, {&source}}; }

dtype type_after_cast(tensor const& entry, dtype wanted) {
  bool const is_exact = wanted == dtype::f64 || (wanted == dtype::f32 && entry.type != dtype::f64);
  return is_fractional(entry.type) && entry.is_understood() && (is_exact || role_of(entry) != tensor_role::scale)
             ? wanted
             : entry.type;
}

dtype type_for_decoded(checkpoint const& index) {
  auto const header_of = [](tensor_header const& entry) { return &entry; };
  return commonest_float(vector_from(index.tensors, header_of)).value_or(dtype::f32);
}

void require_decoded(op_context& context, model const& input) {
  auto const unknown = std::ranges::find_if_not(input.tensors, &tensor::is_understood);
  if (unknown == input.tensors.end()) return;
  context.refuse(guard::packed,
                 formatted("{}: some weights are quantized in a way that cannot be decoded: {}", input.path,
                           (*unknown)->packed_as->problem),
                 "give {} to copy those as they are stored");
}

object without_own_hashes(object metadata) {
  for (char const* key : own_hash_keys) metadata.erase(key);
  return metadata;
}

report write_output(op_context& context, std::vector<model> const& inputs, std::vector<output_tensor> tensors) {
  return write_output(context, inputs, output_request{.tensors = std::move(tensors)});
}

report write_output(op_context& context, std::vector<model> const& inputs, output_request request) {
  job const& task = context.task();
  for (model const& input : inputs) {
    require_decoded(context, input);
    guard_split_weights(context, input, request.tensors);
  }
  if (request.is_decoded) {
    // A folder's config will not ask for the scales of activations either.
    auto const is_stale = task.writes_folder() ? is_activation_scale : is_packing_marker;
    std::erase_if(request.tensors, [&](output_tensor const& output) { return is_stale(output.header.name); });
  }
  if (task.writes_folder() && !request.beside) {
    request.beside = companions_of(context, inputs[0]);
    replace_tokenizer(request.beside->files, request.tokenizer);
    if (request.beside->has_config()) fit_config_to_shapes(context, inputs[0], request.tensors, request.beside->files);
  }
  if (task.writes_folder() && !request.beside->are_verbatim)
    fit_config_to_ties(context.runner(), request.tensors, request.beside->files);
  digest_collector digests{request.digested};
  rewrite_plan plan{.target = checked_target(context),
                    .tensors = {},
                    .metadata = metadata_for(inputs[0], request, task.writes_folder()),
                    .combining = std::move(request.combining),
                    .digests = &digests};
  plan.tensors = std::move(request.tensors);
  if (task.writes_folder()) plan_folder(context, inputs[0], *request.beside, request.is_decoded, plan);
  plan.before_commit = [&](rewrite_result const& found, object& metadata) {
    context.require_inputs_unchanged();
    if (request.before_commit) request.before_commit(digests, metadata);
    guard_overflow(context, plan, found);
  };
  rewrite_result const written = rewrite(context.runner(), plan);
  std::vector<tensor_header> headers =
      vector_from(plan.tensors, [&](output_tensor& output) { return std::move(output.header); });
  report result = describe_output(task, inputs, std::move(headers), written);
  if (task.writes_folder()) describe_folder(result, written.files, request.beside->not_copied);
  return result;
}

report describe_output(job const& task, std::vector<model> const& inputs, std::vector<tensor_header> tensors,
                       rewrite_result const& written) {
  auto const headers = std::make_shared<std::vector<tensor_header> const>(std::move(tensors));
  bool const dry_run = task.flag("dry_run");
  kernels::loss_partial const loss = total_loss(written);
  std::uint64_t bytes = 0;
  for (written_file const& file : written.files) bytes += file.bytes;
  report result;
  result.data = {{"models", describe_models(inputs)},
                 {"output", task.output()},
                 {"written", headers->size()},
                 {"bytes", bytes},
                 {"overflowed", loss.overflowed},
                 {"underflowed", loss.underflowed},
                 {"dry_run", dry_run}};
  result.verdict = formatted("{} {}: {}, {}", dry_run ? "Would write" : "Wrote", task.output(),
                             counted(headers->size(), "tensor"), human_bytes(bytes));
  result.mood = dry_run ? tone::neutral : tone::good;
  result.sheet = [headers, losses = written.losses] {
    return table{{},
                 {{"status"}, {"name"}, {"dtype"}, {"shape"}, {"overflowed"}, {"underflowed"}},
                 headers->size(),
                 [headers, losses](std::size_t i) -> array {
                   tensor_header const& entry = (*headers)[i];
                   return {"written",  entry.name,           name_of(entry.type),
                           entry.dims, losses[i].overflowed, losses[i].underflowed};
                 }};
  };
  if (loss.underflowed != 0) {
    result.notes.push_back(
        formatted("Too small for the output dtype, and now zero: {}.", counted(loss.underflowed, "value")));
  }
  return result;
}

void add_names(report& result, std::string const& key, std::vector<std::string> const& names,
               std::string const& title) {
  result.data.add(key, names);
  result.sheet = [earlier = result.sheet, key, names] {
    table sheet = earlier();
    sheet.row = [row = sheet.row, first = sheet.rows, key, names](std::size_t i) {
      return i < first ? row(i) : array{key, names[i - first], {}, {}, {}, {}};
    };
    sheet.rows += names.size();
    return sheet;
  };
  if (!title.empty())
    result.tables.push_back(table_of_names(formatted("{} ({})", title, with_commas(names.size())), names));
}

}  // namespace gpudiff
