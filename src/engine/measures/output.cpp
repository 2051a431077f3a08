#include "engine/measures/output.hpp"

#include "engine/measures/checksum.hpp"
#include "engine/scan/transfers.hpp"
#include "weights/packed_source.hpp"

namespace gpudiff {

bool output_measure::copies() const {
  return combined == nullptr && output_.op == kernels::transform_op::cast && output_.header.type == inputs()[0]->type &&
         weights::packed_tiles_of(*inputs()[0]) == nullptr;
}

tile_request output_measure::request() const {
  if (copies()) return {.needs_bytes = true};
  kernels::operand const out{.type = output_.header.type};
  if (combined == nullptr)
    return {kernels::segment{.kind = kernels::kernel::transform, .op = output_.op, .out = out, .scale = output_.scale}};
  return {.kernel = kernels::segment{.kind = kernels::kernel::combine, .out = out},
          .varies = true,
          .extra_input_bytes = kernels::combine_tile_bytes(inputs().size())};
}

void output_measure::adapt(kernels::segment& work, kernels::batch& batch,
                           std::span<kernels::operand const> operands) const {
  std::vector<kernels::combine_term> terms;
  terms.reserve(operands.size());
  for (weighted_input const& input : combined->inputs)
    terms.push_back(
        {operands[terms.size()], input.filter.of_tile(work.first_element / kernels::tile_elements), input.weight});
  work.a = kernels::add_combine_tile(batch, combined->rule, terms);
}

void output_measure::take(finished_tile const& tile, tile_result& result) {
  byte_view const bytes = tile.work != nullptr ? tile.output : tile.inputs[0];
  if (sink != nullptr) tile.writes.add(*sink, offset + bytes_of(output_.header.type, tile.first_element), bytes);
  if (checksum) result.of_host_kernel = checksum_of_tile(bytes);
  if (combined == nullptr)
    result.partial = {.combine = {tile.work != nullptr ? result.partial.loss : kernels::loss_partial{}, 0}};
}

void output_measure::fold(tile_result const& tile) {
  found.loss.overflowed += tile.partial.combine.loss.overflowed;
  found.loss.underflowed += tile.partial.combine.loss.underflowed;
  found.spoiled_by = std::max(found.spoiled_by, tile.partial.combine.spoiled_by);
  if (checksum) *checksum = checksum_with(*checksum, tile.of_host_kernel);
}

}  // namespace gpudiff
