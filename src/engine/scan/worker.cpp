#include "engine/scan/worker.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "engine/scan/collector.hpp"
#include "engine/scan/tile_input.hpp"

namespace gpudiff {
namespace {

struct slot_record {
  kernels::batch* batch = nullptr;  ///< null while the slot is idle
  batch_contents contents;
};

class worker {
 public:
  worker(running_scan const& scan, kernels::lane& lane)
      : scan_{scan},
        plan_{scan.plan},
        lane_{lane},
        limits_{lane.limits()},
        slots_(lane.slots()),
        collector_{scan.plan, scan.results} {}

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
      if (plan_.is_ordered() && append_frames()) scan_.chunks.end_turn();
    }
    for (std::size_t i = 0; i < slots_.size(); ++i) receive((current_ + i) % slots_.size());
  }

 private:
  void open_item(std::vector<tile_range> const& ranges, std::size_t first) {
    std::size_t last = first;
    while (last + 1 < ranges.size() && ranges[last + 1].item == ranges[first].item) ++last;
    recipe_.prepare(plan_, ranges[first].item);
    inputs_.clear();
    for (tensor const* input : plan_.items[ranges[first].item].inputs)
      inputs_.emplace_back(*input, ranges[first].first_tile, ranges[last].end_tile,
                           recipe_.needs_bytes(inputs_.size()));
  }

  void add_range(tile_range const& span) {
    if (span.first_tile == span.end_tile) collector_.collect_empty(span);
    for (std::uint64_t tile = span.first_tile; tile < span.end_tile; ++tile) add_tile(span, tile);
  }

  void add_tile(tile_range const& span, std::uint64_t tile) {
    // A GPU's batch is larger than a core's cache, so the host does its part piece by piece.
    constexpr std::size_t cached_bytes = 1 << 20;
    auto const count = static_cast<std::uint32_t>(std::min<std::uint64_t>(
        kernels::tile_elements, plan_.items[span.item].count() - tile * kernels::tile_elements));
    std::size_t input_bytes = recipe_.input_bytes();
    for (tile_input const& input : inputs_) input_bytes += input.room_needed(tile, count);
    auto& [batch, contents] = make_room(input_bytes, recipe_.output_bytes(count), tile == span.first_tile);
    placed_tile placed{span, tile, count, contents.inputs.size(), contents.uses.size(), 0};
    operands_.clear();
    for (tile_input& input : inputs_) {
      tile_input::placed const added = input.add(*batch, tile, count, reads_);
      operands_.push_back(added.operand);
      contents.inputs.push_back(added.bytes);
    }
    recipe_.apply(*batch, operands_, tile, count, tile + 1 == span.end_tile, contents.uses);
    placed.end_use = contents.uses.size();
    contents.tiles.push_back(placed);
    if (batch->input_used - bytes_seen_ >= cached_bytes) do_host_work();
  }

  slot_record& make_room(std::size_t input_bytes, std::size_t output_bytes, bool starts_range) {
    std::size_t const tables = recipe_.histogram_tables();
    if (slot_record const& slot = slots_[current_]; filling_) {
      kernels::batch const& batch = *slot.batch;
      if (batch.input_used + input_bytes > limits_.input_bytes ||
          batch.output_used + output_bytes > limits_.output_bytes ||
          batch.segments.size() + recipe_.kernels().size() > limits_.segments ||
          (starts_range && slot.contents.histogram_tables + tables > limits_.histogram_tables)) {
        submit();
      }
    }
    if (!filling_) {
      receive(current_);
      slots_[current_].batch = &lane_.acquire(current_, input_bytes, output_bytes);
      tiles_seen_ = 0;
      bytes_seen_ = 0;
    }
    if (starts_range || !filling_) slots_[current_].contents.histogram_tables += tables;
    filling_ = true;
    return slots_[current_];
  }

  void submit() {
    if (!std::exchange(filling_, false)) return;
    do_host_work();
    lane_.submit(current_);
    current_ = (current_ + 1) % slots_.size();
  }

  /// Reads the tiles that were added since the last call, and hashes, inspects and encodes them.
  void do_host_work() {
    scan_.watcher.throw_if_stopped();
    reads_.flush();
    auto& [batch, contents] = slots_[current_];
    std::uint64_t bytes = 0;
    for (std::size_t i = contents.leaves.size(); i < contents.inputs.size(); ++i) bytes += contents.inputs[i].size();
    scan_.bytes_read += bytes;
    scan_.watcher.bytes_done += bytes;
    contents.leaves.resize(contents.inputs.size());
    for (; tiles_seen_ < contents.tiles.size(); ++tiles_seen_) {
      placed_tile const& placed = contents.tiles[tiles_seen_];
      for (std::size_t number = 0; number < requests_of(plan_.items[placed.span.item]); ++number)
        serve_on_host({plan_, placed.span.item, number}, placed, contents);
    }
    bytes_seen_ = batch->input_used;
  }

  void serve_on_host(request const& asked, placed_tile const& placed, batch_contents& contents) {
    constexpr std::size_t most_frame_bytes = 4 << 20;
    bool const wants_digest = asked.item().wanted.digest;
    scan_plan const& own = asked.plan();
    if (!wants_digest && !own.frames) return;
    views_.clear();
    for (std::size_t i = 0; i < asked.item().inputs.size(); ++i) {
      std::size_t const index = placed.first_input + asked.place(i);
      views_.push_back(contents.inputs[index]);
      if (wants_digest && !contents.leaves[index]) contents.leaves[index] = hash_bytes(views_.back());
    }
    tile_view const view{asked.index(), placed.tile, placed.count, views_};
    if (own.inspect && wants_digest) own.inspect(view);
    if (!own.frames) return;
    std::string& frames = frames_[&*own.frames];
    own.frames->encode(view, frames);
    if (frames.size() > most_frame_bytes) append_frames();
  }

  bool append_frames() {
    bool const has_turn = scan_.chunks.wait_for_turn(chunk_number_);
    for (auto& [sink, frames] : frames_) {
      if (has_turn) sink->append(frames);
      frames.clear();
    }
    return has_turn;
  }

  void receive(std::size_t index) {
    slot_record& slot = slots_[index];
    if (slot.batch == nullptr) return;
    collector_.collect(slot.contents, lane_.receive(index));
    slot.batch = nullptr;
    slot.contents.clear();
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

  std::size_t chunk_number_ = 0;
  tile_recipe recipe_;
  std::vector<tile_input> inputs_;  ///< of the current item
  std::vector<kernels::operand> operands_;
  std::vector<byte_view> views_;
  read_queue reads_;
  std::map<frame_sink const*, std::string> frames_;
  collector collector_;
};

}  // namespace

void work_on_scan(running_scan const& scan, kernels::lane& lane) { worker{scan, lane}.run(); }

}  // namespace gpudiff
