#include <algorithm>
#include <cmath>
#include <set>

#include "core/parallel.hpp"
#include "models/views.hpp"
#include "ops/adapters/adapter_ops.hpp"
#include "ops/adapters/baked_model.hpp"
#include "ops/framework/writing.hpp"
#include "weights/values.hpp"

namespace gpudiff {
namespace {

struct rounding_loss {
  double update = 0;
  double error = 0;
};

/// Squared norms, estimated from the first rows.
rounding_loss loss_in(tensor const& start, tensor const& updated, dtype type) {
  std::uint64_t const count = std::min<std::uint64_t>(start.count(), 4096);
  std::vector<float> const before = read_values<float>(start, count);
  std::vector<float> const exact = read_values<float>(updated, count);
  std::vector<float> const stored = read_values<float>(converted(updated, type), count);
  double const share = static_cast<double>(count) / static_cast<double>(start.count());
  rounding_loss loss;
  for (std::size_t i = 0; i < count; ++i) {
    loss.update += std::pow(double{exact[i]} - before[i], 2) / share;
    loss.error += std::pow(double{stored[i]} - exact[i], 2) / share;
  }
  return loss;
}

/// The norm of the rounding errors over that of the update.
double share_lost(engine& runner, baked_model const& baked,
                  std::vector<std::pair<baked_tensor const*, dtype>> const& updated) {
  std::vector<rounding_loss> losses(updated.size());
  parallel_for(updated.size(), runner.threads(), [&](std::size_t i) {
    runner.watcher().throw_if_stopped();
    losses[i] = loss_in(*updated[i].first->start, baked.fresh_view_of(*updated[i].first), updated[i].second);
  });
  rounding_loss total;
  for (rounding_loss const& loss : losses) total = {total.update + loss.update, total.error + loss.error};
  return std::sqrt(total.error / total.update);
}

}  // namespace

report apply_adapter(op_context& context, std::vector<model> inputs, adapters::adapter updates) {
  job const& task = context.task();
  context.show(inputs[0], view::decoded);
  inputs[0].tensors = context.select(*inputs[0].index);
  context.require_includes_matched();
  model const& base = inputs[0];
  output_request request;
  if (task.writes_folder()) request.tokenizer = tokenizer_of_adapter(context, inputs[1], updates);
  baked_model const baked{context, base, inputs[1].path, std::move(updates), task.amount("scale")};
  std::set<tensor const*> const selected{base.tensors.begin(), base.tensors.end()};
  dtype const for_decoded = type_for_decoded(*base.index);
  std::vector<std::pair<baked_tensor const*, dtype>> updated;
  std::vector<std::string> changed;
  for (baked_tensor const& entry : baked.tensors()) {
    if (entry.original != nullptr && !selected.contains(entry.original)) continue;
    bool const has_no_type = entry.original == nullptr ? is_fractional(entry.result->type) : is_coded(*entry.original);
    tensor const& typical = entry.original != nullptr ? *entry.original : *entry.result;
    dtype const type =
        type_after_cast(typical, task.type_option("dtype").value_or(has_no_type ? for_decoded : typical.type));
    request.tensors.push_back(cast_of(*entry.result, type));
    if (entry.start != nullptr) updated.emplace_back(&entry, type);
    if (entry.result != entry.original) changed.push_back(entry.result->name);
  }
  request.is_decoded = base.is_packed() && std::ranges::all_of(base.index->tensors, &tensor::is_understood);
  double const lost = share_lost(context.runner(), baked, updated);
  if (lost > 0.25) {
    context.warn(formatted("{}: the errors of rounding to {} are about {} of the update's size; --dtype f32 keeps it",
                           inputs[1].path, name_of(updated[0].second), cell_text(lost, cell_style::percent)));
  }
  report result = write_output(context, inputs, std::move(request));
  result.notes.insert(result.notes.begin(), formatted("The adapter changed {}.", counted(changed.size(), "tensor")));
  result.data.add("rounding_loss", lost);
  add_names(result, "changed", changed);
  add_names(result, "skipped", baked.skipped(), "Modules that the base lacks");
  return result;
}

}  // namespace gpudiff
