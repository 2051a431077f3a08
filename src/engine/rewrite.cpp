#include "engine/rewrite.hpp"

#include <stdexcept>

#include "engine/commit.hpp"
#include "kernels/common/transform.hpp"

namespace gpudiff {
namespace {

void require_computable(output_tensor const& output, scan_item const& item) {
  tensor const& first = *output.inputs[0];
  if (is_quantized(output.header.type)) {
    fail(errc::refused,
         "{}: tensor '{}' is quantized ({}), which the output cannot hold; give --dtype, to cast if need be, to decode "
         "it",
         first.where.data->origin(), first.name, name_of(first.type));
  }
  if (item.copies()) return;
  for (tensor const* input : output.inputs) {
    if (!is_real(input->type) || !kernels::is_encodable(output.header.type)) {
      fail(errc::unsupported, "{}: tensor '{}': cannot convert {} to {}; leave it out with --exclude",
           input->where.data->origin(), input->name, name_of(input->type), name_of(output.header.type));
    }
  }
}

}  // namespace

rewrite_result rewrite(engine& runner, rewrite_plan const& plan) {
  std::vector<tensor_header> headers;
  std::vector<scan_item> items;
  for (output_tensor const& output : plan.tensors) {
    headers.push_back(output.header);
    items.push_back({.inputs = output.inputs, .output = item_output{output.op, output.header.type}});
    require_computable(output, items.back());
  }
  object metadata = plan.metadata;
  file_layout layout = lay_out_file(plan.path, {headers, metadata, {}});

  rewrite_result result{layout.size, std::vector<kernels::loss_partial>(headers.size())};
  std::vector<std::uint32_t> checksums(headers.size());
  std::vector<std::size_t> tensor_of_item;
  scan_plan scan;
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (plan.dry_run && items[i].copies()) continue;
    items[i].output = {plan.tensors[i].op, headers[i].type, layout.offsets[i], layout.needs_checksums && !plan.dry_run,
                       plan.tensors[i].scale};
    scan.items.push_back(std::move(items[i]));
    tensor_of_item.push_back(i);
  }
  if (plan.digests != nullptr) plan.digests->attach(scan.items);
  scan.deliver = [&](std::size_t item, scan_result const& found) {
    if (plan.digests != nullptr) plan.digests->take(scan.items[item], found);
    if (item >= tensor_of_item.size()) return;
    result.losses[tensor_of_item[item]] = found.loss;
    checksums[tensor_of_item[item]] = found.checksum;
  };

  auto const finish = [&](std::uint64_t /*end*/) {
    if (plan.before_commit) plan.before_commit(result, metadata);
    layout = lay_out_file(plan.path, {headers, metadata, checksums});
    if (layout.size != result.file_bytes) throw std::logic_error{"late metadata changed the size of the header"};
    return std::move(layout.framing);
  };
  write_checkpoint(runner, scan, {plan.path, plan.dry_run, layout.size, finish});
  return result;
}

}  // namespace gpudiff
