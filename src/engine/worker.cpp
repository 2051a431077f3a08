#include "engine/worker.hpp"

#include <algorithm>
#include <utility>

#include "engine/tile_input.hpp"

namespace gpudiff {
namespace {

using kernels::kernel;
using kernels::operand;
using kernels::segment;
using kernels::tile_elements;

/// A tile in a batch.
struct placed_tile {
  tile_range span;
  std::uint64_t tile;
  std::uint32_t count;
  std::size_t first_input;
  std::size_t first_segment;
  std::size_t end_segment;
};

/// What the worker remembers about a slot between filling it and receiving it.
struct slot_record {
  kernels::batch* batch = nullptr;  ///< null while the slot is idle
  std::vector<placed_tile> tiles;
  std::vector<byte_view> inputs;
  std::vector<std::uint32_t> input_of_segment;
  std::vector<kernels::hash128> leaves;  ///< parallel to `inputs`
  std::size_t histogram_tables = 0;
};

struct tile_needs {
  std::size_t input_bytes = 0;
  std::size_t output_bytes = 0;
};

tile_needs needs_of(scan_item const& item, std::span<tile_input const> inputs, std::uint64_t tile,
                    std::uint32_t count) {
  tile_needs needs;
  for (tile_input const& input : inputs) needs.input_bytes += input.room_needed(tile, count);
  if (item.wanted.sorted)
    needs.output_bytes += kernels::padded_bytes(kernels::pattern_type(item.inputs[0]->type), count);
  if (item.output && !item.copies()) needs.output_bytes += kernels::padded_bytes(item.output->type, count);
  return needs;
}

class worker {
 public:
  worker(shared_scan const& scan, kernels::lane& lane)
      : scan_{scan}, plan_{scan.plan}, lane_{lane}, limits_{lane.limits()}, slots_(lane.slots()) {}

  void run() {
    while (std::optional<chunk> const dealt = scan_.chunks.next()) {
      chunk_number_ = dealt->number;
      scan_.fetcher.keep_ahead_of(*dealt);
      for (std::size_t i = 0; i < dealt->ranges.size(); ++i) {
        if (i == 0 || dealt->ranges[i - 1].item != dealt->ranges[i].item) open_inputs(dealt->ranges, i);
        add_range(dealt->ranges[i]);
        if (scan_.chunks.is_abandoned()) return;
      }
      submit();
      if (plan_.frames && append_frames()) scan_.chunks.end_turn();
    }
    for (std::size_t i = 0; i < slots_.size(); ++i) receive((current_ + i) % slots_.size());
  }

 private:
  void open_inputs(std::vector<tile_range> const& ranges, std::size_t first) {
    std::size_t last = first;
    while (last + 1 < ranges.size() && ranges[last + 1].item == ranges[first].item) ++last;
    scan_item const& item = plan_.items[ranges[first].item];
    bool const needs_bytes = item.wanted.digest || item.wanted.checksum || plan_.frames;
    inputs_.clear();
    for (tensor const* input : item.inputs)
      inputs_.emplace_back(*input, ranges[first].first_tile, ranges[last].end_tile, needs_bytes);
  }

  void add_range(tile_range const& span) {
    if (span.first_tile == span.end_tile) {
      range_result empty;
      empty.span = span;
      scan_.results.add(std::move(empty));
    }
    for (std::uint64_t tile = span.first_tile; tile < span.end_tile; ++tile) add_tile(span, tile);
  }

  void add_tile(tile_range const& span, std::uint64_t tile) {
    scan_item const& item = plan_.items[span.item];
    auto const count =
        static_cast<std::uint32_t>(std::min<std::uint64_t>(tile_elements, item.count() - tile * tile_elements));
    slot_record& slot = make_room(item, needs_of(item, inputs_, tile, count), tile == span.first_tile);
    kernels::batch& batch = *slot.batch;
    placed_tile placed{span, tile, count, slot.inputs.size(), batch.segments.size(), 0};
    operands_.clear();
    for (tile_input& input : inputs_) {
      tile_input::placed const added = input.add(batch, tile, count, reads_);
      operands_.push_back(added.operand);
      slot.inputs.push_back(added.bytes);
    }
    add_segments(slot, item, count, tile + 1 == span.end_tile);
    placed.end_segment = batch.segments.size();
    slot.tiles.push_back(placed);
  }

  slot_record& make_room(scan_item const& item, tile_needs const& needs, bool starts_range) {
    std::size_t const tables = item.wanted.histogram ? item.digits.tables() : 0;
    if (slot_record const& slot = slots_[current_]; filling_) {
      kernels::batch const& batch = *slot.batch;
      if (batch.input_used + needs.input_bytes > limits_.input_bytes ||
          batch.output_used + needs.output_bytes > limits_.output_bytes || batch.segments.size() >= limits_.segments ||
          (starts_range && slot.histogram_tables + tables > limits_.histogram_tables)) {
        submit();
      }
    }
    if (!filling_) {
      receive(current_);
      slots_[current_].batch = &lane_.acquire(current_, needs.input_bytes, needs.output_bytes);
    }
    if (starts_range || !filling_) slots_[current_].histogram_tables += tables;
    filling_ = true;
    return slots_[current_];
  }

  void add_segments(slot_record& slot, scan_item const& item, std::uint32_t count, bool ends_range) {
    auto const add = [&](kernel kind, std::uint32_t input) -> segment& {
      slot.input_of_segment.push_back(input);
      operand const& next = operands_[std::min<std::size_t>(input + 1, operands_.size() - 1)];
      return slot.batch->segments.emplace_back(
          segment{.kind = kind, .count = count, .a = operands_[input], .b = next, .allowed = plan_.allowed});
    };
    for (std::uint32_t i = 0; i < operands_.size(); ++i) {
      if (item.wanted.moments || item.wanted.sizes) add(kernel::moments, i).sizes_only = !item.wanted.moments;
      if (item.wanted.sigmoid_sum) add(kernel::sigmoid_sum, i);
      if (item.wanted.pair_sums && i + 1 < operands_.size()) add(kernel::pair_sums, i);
    }
    if (item.wanted.histogram) {
      segment& work = add(kernel::histogram, 0);
      work.digits = item.digits;
      work.ends_run = ends_range;
    }
    if (item.wanted.sorted)
      add(kernel::sort, 0).out = kernels::add_output(*slot.batch, operands_[0].decoded_type(), count);
    if (item.output && !item.copies()) {
      segment& work = add(kernel::transform, 0);
      work.op = item.output->op;
      work.scale = item.output->scale;
      work.out = kernels::add_output(*slot.batch, item.output->type, count);
    }
  }

  void submit() {
    if (!std::exchange(filling_, false)) return;
    scan_.watcher.throw_if_stopped();
    reads_.flush();
    slot_record& slot = slots_[current_];
    do_host_work(slot);
    lane_.submit(current_);
    current_ = (current_ + 1) % slots_.size();
  }

  void do_host_work(slot_record& slot) {
    constexpr std::size_t most_frame_bytes = 4 << 20;
    std::uint64_t bytes = 0;
    slot.leaves.resize(slot.inputs.size());
    for (placed_tile const& placed : slot.tiles) {
      scan_item const& item = plan_.items[placed.span.item];
      std::span<byte_view const> const inputs = std::span{slot.inputs}.subspan(placed.first_input, item.inputs.size());
      for (std::size_t i = 0; i < inputs.size(); ++i) {
        bytes += inputs[i].size();
        if (item.wanted.digest) slot.leaves[placed.first_input + i] = kernels::hash_bytes(inputs[i]);
      }
      if (plan_.inspect && item.wanted.digest) plan_.inspect({placed.span.item, placed.tile, placed.count, inputs});
      if (!plan_.frames) continue;
      plan_.frames->encode({placed.span.item, placed.tile, placed.count, inputs}, frames_);
      if (frames_.size() > most_frame_bytes) append_frames();
    }
    scan_.bytes_read += bytes;
    scan_.watcher.bytes_done += bytes;
  }

  bool append_frames() {
    bool const has_turn = scan_.chunks.wait_for_turn(chunk_number_);
    if (has_turn) plan_.frames->append(frames_);
    frames_.clear();
    return has_turn;
  }

  void receive(std::size_t index) {
    slot_record& slot = slots_[index];
    if (slot.batch == nullptr) return;
    kernels::batch const& batch = lane_.receive(index);
    for (placed_tile const& placed : slot.tiles) collect(slot, batch, placed);
    if (plan_.sink != nullptr) writes_.flush(*plan_.sink);
    slot.batch = nullptr;
    slot.tiles.clear();
    slot.inputs.clear();
    slot.input_of_segment.clear();
    slot.histogram_tables = 0;
  }

  void collect(slot_record const& slot, kernels::batch const& batch, placed_tile const& placed) {
    scan_item const& item = plan_.items[placed.span.item];
    byte_view output = slot.inputs[placed.first_input];
    for (std::size_t i = placed.first_segment; i < placed.end_segment; ++i) {
      segment const& work = batch.segments[i];
      kernels::partial const& result = batch.partials[i];
      if (work.kind == kernel::histogram) {
        merge_bins(pending_.bins,
                   std::span{batch.bins}.subspan(result.bins.begin, result.bins.end - result.bins.begin));
      } else if (work.kind == kernel::sort) {
        pending_.sorted =
            count_runs(batch.output.subspan(work.out.offset, work.out.bytes(work.count)), work.out.block_bytes);
      } else {
        pending_.partials.push_back({work.kind, slot.input_of_segment[i], result});
        if (work.kind == kernel::transform) output = batch.output.subspan(work.out.offset, work.out.bytes(work.count));
      }
    }
    for (std::size_t i = 0; item.wanted.digest && i < item.inputs.size(); ++i) {
      pending_.leaves.push_back(slot.leaves[placed.first_input + i]);
    }
    if (item.wanted.checksum) pending_.input_checksums.resize(item.inputs.size());
    for (std::size_t i = 0; i < pending_.input_checksums.size(); ++i)
      pending_.input_checksums[i].add(slot.inputs[placed.first_input + i]);
    if (item.output) emit(*item.output, placed.tile, output);
    if (placed.tile + 1 == placed.span.end_tile) {
      pending_.span = placed.span;
      scan_.results.add(std::exchange(pending_, {}));
    }
  }

  void emit(item_output const& output, std::uint64_t tile, byte_view bytes) {
    if (plan_.sink != nullptr) writes_.add(output.offset + bytes_of(output.type, tile * tile_elements), bytes);
    if (output.checksum) pending_.output_checksum.add(bytes);
  }

  shared_scan const& scan_;
  scan_plan const& plan_;
  kernels::lane& lane_;
  kernels::batch_limits limits_;
  std::vector<slot_record> slots_;
  std::size_t current_ = 0;
  bool filling_ = false;

  std::size_t chunk_number_ = 0;
  std::vector<tile_input> inputs_;  ///< of the current item
  std::vector<operand> operands_;
  read_queue reads_;
  write_queue writes_;
  std::string frames_;
  range_result pending_;  ///< of the oldest range that is not yet complete
};

}  // namespace

void work_on_scan(shared_scan const& scan, kernels::lane& lane) { worker{scan, lane}.run(); }

}  // namespace gpudiff
