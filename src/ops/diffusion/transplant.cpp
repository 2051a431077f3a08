#include "core/text.hpp"
#include "kernels/common/transform.hpp"
#include "models/pair_models.hpp"
#include "ops/framework/declarations.hpp"
#include "ops/framework/writing.hpp"

namespace gpudiff {
namespace {

std::vector<rename_rule> rules_of(job const& task) {
  std::vector<std::string> texts = task.option("rename").texts();
  if (task.flag("adapt_keyname")) {
    // A video UNet has temporal attention where these blocks were.
    texts.insert(texts.end(), {"middle_block.2=middle_block.3", "output_blocks.5.2=output_blocks.5.3",
                               "output_blocks.8.2=output_blocks.8.3"});
  }
  return parse_renames(texts);
}

/// A 2-D convolution's kernel is a 3-D one of depth 1, with the same bytes. The autoencoder stays 2-D.
bool inflates_to(tensor const& source, tensor const& target) {
  if (source.dims.size() != 4 || source.name.starts_with("first_stage_model")) return false;
  shape inflated = source.dims;
  inflated.insert(inflated.begin() + 2, 1);
  return inflated == target.dims;
}

bool converts_to(dtype from, dtype to) { return from == to || (is_real(from) && kernels::is_encodable(to)); }

struct transplant_lists {
  std::vector<std::string> copied, inflated, skipped, dropped, empty, empty_unet;
};

report run_transplant(op_context& context) {
  job const& task = context.task();
  std::vector<model> const inputs = context.open_inputs(selection::last_input);
  transplant_lists lists;
  model source = inputs[1];
  std::erase_if(source.tensors, [&](tensor const* entry) {
    bool const is_average = entry->name.starts_with("model_ema");
    if (is_average) lists.dropped.push_back(entry->name);
    return is_average;
  });
  pairing const names = pair_models(inputs[0], source, {pairing_depth::equal_names, rules_of(task)});
  for (tensor const* unused : names.only_in_b) lists.dropped.push_back(unused->name);
  sort_naturally(lists.dropped);

  std::vector<output_tensor> tensors;
  auto pair = names.pairs.begin();
  for (tensor const* target : inputs[0].tensors) {
    tensor const* const donor = pair != names.pairs.end() && pair->a == target ? (pair++)->b : nullptr;
    bool const inflates = donor != nullptr && !task.flag("no_inflate") && inflates_to(*donor, *target);
    bool const fits =
        donor != nullptr && (inflates || donor->dims == target->dims) && converts_to(donor->type, target->type);
    tensors.push_back({{target->name, target->type, target->dims}, {fits ? donor : target}});
    (fits ? lists.copied : lists.empty).push_back(target->name);
    if (fits && inflates) lists.inflated.push_back(target->name);
    if (!fits && donor != nullptr) lists.skipped.push_back(target->name);
    if (!fits && target->name.starts_with("model.diffusion_model")) lists.empty_unet.push_back(target->name);
  }
  if (lists.copied.empty())
    context.warn(
        formatted("no tensor of {} fits {}, so the output is a copy of the target", inputs[1].path, inputs[0].path));

  report result = write_output(context, inputs, std::move(tensors));
  result.notes.insert(result.notes.begin(),
                      formatted("{} copied ({} inflated); {} keep the target's values ({} in the UNet).",
                                with_commas(lists.copied.size()), with_commas(lists.inflated.size()),
                                with_commas(lists.empty.size()), with_commas(lists.empty_unet.size())));
  add_names(result, "copied", lists.copied);
  add_names(result, "inflated", lists.inflated);
  add_names(result, "renamed", names.renamed_b.changed, "Renamed");
  add_names(result, "skipped", lists.skipped, "Skipped, since the shapes differ");
  add_names(result, "dropped", lists.dropped, "Not in the target");
  add_names(result, "empty", lists.empty, "Not filled from the source");
  add_names(result, "empty_unet", lists.empty_unet);
  return result;
}

}  // namespace

op_spec transplant_op() {
  return {.name = "transplant",
          .summary = "write TARGET with SOURCE's values wherever they fit",
          .inputs = {"TARGET", "SOURCE"},
          .writes = true,
          .options = {{.name = "adapt_keyname",
                       .help = "shift the UNet blocks that follow a video model's temporal attention"},
                      rename_option("SOURCE"),
                      {.name = "no_inflate", .help = "do not turn 4-D kernels into 5-D ones of depth 1"}},
          .run = run_transplant,
          .prepare = [](job& task) { rules_of(task); }};
}

}  // namespace gpudiff
