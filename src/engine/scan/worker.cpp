#include "engine/scan/worker.hpp"

#include <algorithm>
#include <utility>

#include "engine/scan/tile_input.hpp"
#include "engine/scan/tile_recipe.hpp"
#include "engine/scan/transfers.hpp"

namespace gpudiff {
namespace {

/// A tile in a batch, and where its parts start in the lists of that batch.
struct placed_tile {
  tile_range span;
  std::uint64_t tile;
  std::uint32_t count;
  std::size_t recipe, first_input, first_segment, first_hash;
};

/// What a worker remembers about a batch between filling it and receiving it.
struct slot_record {
  kernels::batch* batch = nullptr;  ///< null while the slot is idle
  std::vector<placed_tile> tiles;
  std::vector<byte_view> inputs;
  std::vector<hash128> hashes;
  /// The first `recipes_used` are those of its tiles. The rest keep their memory.
  std::vector<tile_uses> recipes;
  std::size_t recipes_used = 0;
  std::size_t histogram_tables = 0;
};

class worker {
 public:
  worker(running_scan const& scan, kernels::lane& lane)
      : scan_{scan}, plan_{scan.plan}, lane_{lane}, limits_{lane.limits()}, slots_(lane.slots()) {}

  void run() {
    while (std::optional<chunk> const dealt = scan_.chunks.next()) {
      chunk_number_ = dealt->number;
      scan_.fetcher.keep_ahead_of(*dealt);
      for (std::size_t i = 0; i < dealt->ranges.size(); ++i) {
        if (i == 0 || dealt->ranges[i - 1].item != dealt->ranges[i].item) open_item(dealt->ranges, i);
        add_range(dealt->ranges[i]);
        if (scan_.chunks.is_abandoned()) return;
      }
      submit();
      if (!plan_.is_ordered) continue;
      receive_all();
      if (append_frames()) scan_.chunks.end_turn();
    }
    receive_all();
  }

 private:
  void open_item(std::vector<tile_range> const& ranges, std::size_t first) {
    std::size_t last = first;
    while (last + 1 < ranges.size() && ranges[last + 1].item == ranges[first].item) ++last;
    recipe_.prepare(plan_.items[ranges[first].item]);
    inputs_.clear();
    for (tensor const* input : plan_.items[ranges[first].item].inputs)
      inputs_.emplace_back(*input, ranges[first].first_tile, ranges[last].end_tile, recipe_.needs_bytes(inputs_.size()),
                           lane_.card());
  }

  void add_range(tile_range const& span) {
    if (std::vector<tile_result> none; span.first_tile == span.end_tile) scan_.results.add(span, none);
    for (std::uint64_t tile = span.first_tile; tile < span.end_tile; ++tile) add_tile(span, tile);
  }

  void add_tile(tile_range const& span, std::uint64_t tile) {
    // A GPU's batch is larger than a core's cache, so the host does its part piece by piece.
    constexpr std::size_t cached_bytes = 1 << 20;
    std::uint64_t const first = tile * kernels::tile_elements;
    auto const count = static_cast<std::uint32_t>(
        std::min<std::uint64_t>(kernels::tile_elements, plan_.items[span.item].count() - first));
    std::size_t input_bytes = recipe_.input_bytes();
    for (tile_input const& input : inputs_) input_bytes += input.room_needed(tile, count);
    slot_record& slot = make_room(input_bytes, recipe_.output_bytes(first, count), tile == span.first_tile);
    if (slot.tiles.empty() || slot.tiles.back().span.item != span.item) {
      slot.recipes.resize(std::max(slot.recipes.size(), slot.recipes_used + 1));
      slot.recipes[slot.recipes_used++] = recipe_.uses();
    }
    slot.tiles.push_back({span, tile, count, slot.recipes_used - 1, slot.inputs.size(), slot.batch->segments.size(),
                          slot.hashes.size()});
    slot.hashes.resize(slot.hashes.size() + recipe_.uses().host_kernels.size());
    operands_.clear();
    for (tile_input& input : inputs_) {
      tile_input::placed const added = input.add(*slot.batch, tile, count, reads_);
      operands_.push_back(added.operand);
      slot.inputs.push_back(added.bytes);
      bytes_uncounted_ += added.stored_bytes;
    }
    recipe_.apply(*slot.batch, operands_, first, count, tile + 1 == span.end_tile);
    if (slot.batch->input_used - bytes_seen_ >= cached_bytes) do_host_work();
  }

  slot_record& make_room(std::size_t input_bytes, std::size_t output_bytes, bool starts_range) {
    std::size_t const tables = recipe_.histogram_tables();
    if (slot_record const& slot = slots_[current_]; filling_) {
      kernels::batch const& batch = *slot.batch;
      if (batch.input_used + input_bytes > limits_.input_bytes ||
          batch.output_used + output_bytes > limits_.output_bytes ||
          batch.segments.size() + recipe_.kernels().size() > limits_.segments ||
          (starts_range && slot.histogram_tables + tables > limits_.histogram_tables)) {
        submit();
      }
    }
    if (!filling_) {
      receive(current_);
      slots_[current_].batch = &lane_.acquire(current_, input_bytes, output_bytes);
      tiles_seen_ = 0;
      bytes_seen_ = 0;
    }
    if (starts_range || !filling_) slots_[current_].histogram_tables += tables;
    filling_ = true;
    return slots_[current_];
  }

  void submit() {
    if (!std::exchange(filling_, false)) return;
    do_host_work();
    lane_.submit(current_);
    current_ = (current_ + 1) % slots_.size();
  }

  /// Reads the tiles that were added since the last call, and runs their host kernels.
  void do_host_work() {
    scan_.watcher.throw_if_stopped();
    reads_.flush();
    slot_record& slot = slots_[current_];
    std::uint64_t const bytes = std::exchange(bytes_uncounted_, 0);
    for (; tiles_seen_ < slot.tiles.size(); ++tiles_seen_) {
      placed_tile const& placed = slot.tiles[tiles_seen_];
      std::size_t next = placed.first_hash;
      for (auto const& [kernel, place] : slot.recipes[placed.recipe].host_kernels)
        slot.hashes[next++] = kernel(slot.inputs[placed.first_input + place]);
    }
    scan_.bytes_read += bytes;
    scan_.watcher.bytes_done += bytes;
    bytes_seen_ = slot.batch->input_used;
  }

  bool append_frames() {
    bool const has_turn = scan_.chunks.wait_for_turn(chunk_number_);
    if (has_turn) writes_.append_frames();
    return has_turn;
  }

  void receive_all() {
    for (std::size_t i = 0; i < slots_.size(); ++i) receive((current_ + i) % slots_.size());
  }

  /// Batches must come back in the order in which they were filled.
  void receive(std::size_t index) {
    constexpr std::size_t most_frame_bytes = 4 << 20;
    slot_record& slot = slots_[index];
    if (std::exchange(slot.batch, nullptr) == nullptr) return;
    kernels::batch const& batch = lane_.receive(index);
    for (placed_tile const& placed : slot.tiles) {
      for (measure_use const& use : slot.recipes[placed.recipe].measures) hand_over(slot, batch, placed, use);
      if (placed.tile + 1 == placed.span.end_tile) scan_.results.add(placed.span, results_);
    }
    writes_.flush();
    if (writes_.frame_bytes() > most_frame_bytes) append_frames();
    slot.tiles.clear();
    slot.inputs.clear();
    slot.hashes.clear();
    slot.recipes_used = slot.histogram_tables = 0;
  }

  void hand_over(slot_record const& slot, kernels::batch const& batch, placed_tile const& placed,
                 measure_use const& use) {
    views_.clear();
    for (std::uint32_t const place : slot.recipes[placed.recipe].places_of(use))
      views_.push_back(slot.inputs[placed.first_input + place]);
    finished_tile tile{placed.tile * kernels::tile_elements, placed.count, views_, nullptr, {}, {}, writes_};
    tile_result& result = results_.emplace_back();
    if (use.host_kernel) result.of_host_kernel = slot.hashes[placed.first_hash + *use.host_kernel];
    if (use.segment) {
      kernels::segment const& work = batch.segments[placed.first_segment + *use.segment];
      result.partial = batch.partials[placed.first_segment + *use.segment];
      tile.work = &work;
      if (has_output(work.kind))
        tile.output = batch.output.subspan(work.out.offset, work.out.bytes(work.output_count()));
      if (work.kind == kernels::kernel::histogram)
        tile.bins = std::span{batch.bins}.subspan(result.partial.bins.begin,
                                                  result.partial.bins.end - result.partial.bins.begin);
    }
    use.owner->take(tile, result);
  }

  running_scan const& scan_;
  scan_plan const& plan_;
  kernels::lane& lane_;
  kernels::batch_limits limits_;
  std::vector<slot_record> slots_;
  std::size_t current_ = 0;
  bool filling_ = false;
  /// How much of the current batch the host has done its part for.
  std::size_t tiles_seen_ = 0;
  std::size_t bytes_seen_ = 0;
  std::uint64_t bytes_uncounted_ = 0;

  std::size_t chunk_number_ = 0;
  tile_recipe recipe_;
  std::vector<tile_input> inputs_;  ///< of the current item
  std::vector<kernels::operand> operands_;
  std::vector<byte_view> views_;
  read_queue reads_;
  write_queue writes_;
  std::vector<tile_result> results_;  ///< of the oldest range that is not yet complete
};

}  // namespace

void work_on_scan(running_scan const& scan, kernels::lane& lane) { worker{scan, lane}.run(); }

}  // namespace gpudiff
