#include "engine/scan/collector.hpp"

#include <algorithm>
#include <utility>

#include "kernels/common/elements.hpp"
#include "kernels/common/sigmoid_sum.hpp"

namespace gpudiff {
namespace {

kernels::partial sigmoid_sum_of(dtype type, std::span<kernels::bin_count const> bins) {
  kernels::i32 const* const table = kernels::sigmoid_table();
  kernels::sigmoid_partial total{};
  for (auto const& [pattern, count] : bins) {
    kernels::sigmoid_accumulator one;
    one.add(kernels::real_value(type, pattern), table);
    total.sum += one.sums.sum * static_cast<std::int64_t>(count);
    total.nan += one.sums.nan * count;
  }
  return {.sigmoid = total};
}

}  // namespace

void batch_contents::clear() {
  tiles.clear();
  inputs.clear();
  leaves.clear();
  uses.clear();
  histogram_tables = 0;
}

void collector::collect(batch_contents const& contents, kernels::batch const& batch) {
  for (placed_tile const& placed : contents.tiles) {
    std::size_t const requests = requests_of(plan_.items[placed.span.item]);
    pending_.resize(std::max(pending_.size(), requests));
    std::size_t end = placed.first_use;
    for (std::size_t number = 0; number < requests; ++number) {
      std::size_t const first = end;
      while (end < placed.end_use && contents.uses[end].request == number) ++end;
      collect_request(contents, batch, placed, number, std::span{contents.uses}.subspan(first, end - first));
    }
  }
  writes_.flush();
}

void collector::collect_empty(tile_range const& span) {
  for (std::size_t number = 0; number < requests_of(plan_.items[span.item]); ++number) {
    range_result empty;
    empty.span = span;
    empty.request = number;
    results_.add(std::move(empty));
  }
}

void collector::collect_request(batch_contents const& contents, kernels::batch const& batch, placed_tile const& placed,
                                std::size_t number, std::span<segment_use const> uses) {
  request const asked{plan_, placed.span.item, number};
  scan_item const& item = asked.item();
  range_result& pending = pending_[number];
  auto const index_of = [&](std::size_t input) { return placed.first_input + asked.place(input); };
  byte_view output = contents.inputs[index_of(0)];
  for (segment_use const& use : uses) {
    kernels::segment const& work = batch.segments[use.segment];
    kernels::partial const& result = batch.partials[use.segment];
    auto const written = [&] { return batch.output.subspan(work.out.offset, work.out.bytes(work.count)); };
    auto const bins = [&] {
      return std::span{batch.bins}.subspan(result.bins.begin, result.bins.end - result.bins.begin);
    };
    if (use.gives_sigmoid_sum) {
      pending.partials.push_back({kernels::kernel::sigmoid_sum, use.input, sigmoid_sum_of(work.a.type, bins())});
    } else if (work.kind == kernels::kernel::histogram) {
      merge_bins(pending.bins, bins());
    } else if (work.kind == kernels::kernel::sort) {
      pending.sorted.assign(written().begin(), written().end());
    } else {
      pending.partials.push_back({work.kind, use.input, result});
      if (has_output(work.kind)) output = written();
    }
  }
  for (std::size_t i = 0; item.wanted.digest && i < item.inputs.size(); ++i)
    pending.leaves.push_back(*contents.leaves[index_of(i)]);
  if (item.wanted.checksum) pending.input_checksums.resize(item.inputs.size());
  for (std::size_t i = 0; i < pending.input_checksums.size(); ++i)
    pending.input_checksums[i].add(contents.inputs[index_of(i)]);
  if (item.output) {
    std::uint64_t const offset =
        item.output->offset + bytes_of(item.output->type, placed.tile * kernels::tile_elements);
    if (!asked.plan().sinks.empty()) writes_.add(*asked.plan().sinks[item.output->sink], offset, output);
    if (item.output->checksum) pending.output_checksum.add(output);
  }
  if (placed.tile + 1 != placed.span.end_tile) return;
  pending.span = placed.span;
  pending.request = number;
  results_.add(std::exchange(pending, {}));
}

}  // namespace gpudiff
