#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/hash.hpp"
#include "engine/combination.hpp"
#include "engine/measures/moments.hpp"
#include "formats/checkpoint.hpp"
#include "io/output_file.hpp"
#include "kernels/common/segment.hpp"
#include "weights/packed_source.hpp"

namespace gpudiff {

/// What to find out about an item's tensors while their bytes are in cache.
struct measures {
  bool moments = false;        ///< of each input
  bool sizes = false;          ///< cheaper moments, of which only the counts, extremes and `rms` mean anything
  bool sigmoid_sum = false;    ///< of each input
  bool digest = false;         ///< of each input
  bool checksum = false;       ///< CRC-32 of each input
  bool pair_sums = false;      ///< of each input with the next
  bool pair_tiles = false;     ///< with `pair_sums` of two inputs: also those of each tile
  bool sorted = false;         ///< the first input's bit patterns; for at most `sort_limit` elements
  bool histogram = false;      ///< of the first input, for the item's `digits`
  bool of_difference = false;  ///< that histogram is of the second input less the first, in F32
  bool survey = false;         ///< of two inputs, under the item's `filter`
};

/// A tensor to compute from an item's inputs. A cast to the input's own type copies its bytes.
struct item_output {
  kernels::transform_op op = kernels::transform_op::cast;
  dtype type = dtype::f32;
  std::uint64_t offset = 0;  ///< in its sink
  bool checksum = false;
  double scale = 1;
  std::uint32_t sink = 0;  ///< its number among the plan's
  /// In place of `op`.
  combination const* combined = nullptr;
};

struct scan_plan;

/// An item of another plan that is served by this one's reads. Results go where its own plan says.
struct rider {
  scan_plan const* plan;
  std::size_t item;
  /// Where each of its inputs is among those of the item that carries it.
  std::vector<std::uint32_t> places;
};

/// Tensors with the same number of elements, walked together.
struct scan_item {
  std::vector<tensor const*> inputs;
  measures wanted{};
  kernels::digit_query digits{};
  std::optional<item_output> output{};
  tensor_filter filter{};
  /// An item that has riders only reads for them. Ops leave this empty; see `merge_plans`.
  std::vector<rider> riders{};

  [[nodiscard]] std::uint64_t count() const { return inputs[0]->count(); }
  [[nodiscard]] bool copies() const {
    return output && output->combined == nullptr && output->op == kernels::transform_op::cast &&
           output->type == inputs[0]->type && weights::packed_tiles_of(*inputs[0]) == nullptr;
  }
};

struct input_result {
  moments values;
  kernels::sigmoid_partial sigmoid{};
  hash128 digest{};
  std::uint32_t checksum = 0;
};

struct scan_result {
  std::vector<input_result> inputs;
  std::vector<kernels::pair_partial> pairs;
  std::vector<kernels::pair_partial> pair_tiles;
  std::vector<std::byte> sorted;
  std::vector<kernels::bin_count> bins;  ///< ascending
  kernels::survey_partial survey{};
  std::vector<kernels::ties_partial> ties;  ///< of each tile
  kernels::loss_partial loss{};
  std::uint32_t spoiled_by = 0;  ///< as in `combine_partial`
  std::uint32_t checksum = 0;    ///< CRC-32 of the output
};

/// The raw bytes of one tile of each input of an item.
struct tile_view {
  std::size_t item;
  std::uint64_t tile;
  std::uint32_t count;
  std::span<byte_view const> inputs;
};

/// Output whose size is not known in advance, such as compressed tiles.
struct frame_sink {
  /// Appends a tile's frame, which may be empty. Called on all threads at once.
  std::function<void(tile_view const&, std::string& frames)> encode;
  /// Receives all frames in the order of items and tiles, one call at a time.
  std::function<void(std::string_view)> append;
};

struct scan_plan {
  std::vector<scan_item> items;
  /// Called once for each item, in no order and on several threads at once.
  std::function<void(std::size_t item, scan_result&)> deliver;
  kernels::tolerance allowed{};
  /// Where outputs go. Without any they are computed and dropped.
  std::vector<output_file*> sinks{};
  std::optional<frame_sink> frames{};
  /// Sees each tile of the items that want a digest, while it is in cache. Called on all threads at once.
  std::function<void(tile_view const&)> inspect{};
  /// Some riders' plans have frames.
  bool carries_frames = false;

  /// Whether items must be walked, and their frames appended, in their order here.
  [[nodiscard]] bool is_ordered() const { return frames || carries_frames; }
};

/// What is asked of an item's bytes: by a rider, or by the item itself if it has none.
class request {
 public:
  request(scan_plan const& carrying, std::size_t item, std::size_t number)
      : rider_{carrying.items[item].riders.empty() ? nullptr : &carrying.items[item].riders[number]},
        plan_{rider_ != nullptr ? rider_->plan : &carrying},
        index_{rider_ != nullptr ? rider_->item : item} {}

  [[nodiscard]] scan_plan const& plan() const { return *plan_; }
  [[nodiscard]] std::size_t index() const { return index_; }
  [[nodiscard]] scan_item const& item() const { return plan_->items[index_]; }
  /// Of one of its inputs, among those that are read.
  [[nodiscard]] std::uint32_t place(std::size_t input) const {
    return rider_ != nullptr ? rider_->places[input] : static_cast<std::uint32_t>(input);
  }

 private:
  rider const* rider_;
  scan_plan const* plan_;
  std::size_t index_;
};

inline std::size_t requests_of(scan_item const& item) { return item.riders.empty() ? 1 : item.riders.size(); }

}  // namespace gpudiff
