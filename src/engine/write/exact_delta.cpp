#include "engine/write/exact_delta.hpp"

#include <deque>

#include "core/ranges.hpp"
#include "engine/measures/digest.hpp"
#include "engine/scan/transfers.hpp"
#include "formats/delta_keys.hpp"
#include "formats/exact_delta/codec.hpp"

namespace gpudiff::exact {
namespace {

static_assert(tile_elements == kernels::tile_elements, "a tile of a scan becomes one frame");

/// Compresses each tile of a tensor, less that of its predictor if it has one, and notes the frame's size.
class frame_encoder final : public measure {
 public:
  frame_encoder(indexed_tensor& entry, tensor const& tuned, tensor const* predictor, frame_sink const& sink)
      : measure{tuned, predictor}, entry_{entry}, sink_{sink} {}

  [[nodiscard]] tile_request request() const override { return {.needs_bytes = true}; }
  void take(finished_tile const& tile, tile_result& /*result*/) override {
    std::string& frames = tile.writes.frames_for(sink_);
    std::size_t const before = frames.size();
    encode_tile(inputs()[0]->type, tile.inputs.size() > 1 ? tile.inputs[1] : byte_view{}, tile.inputs[0], frames);
    entry_.frame_sizes[tile.first_element / tile_elements] = static_cast<std::uint32_t>(frames.size() - before);
  }

 private:
  indexed_tensor& entry_;
  frame_sink const& sink_;
};

class delta_writer {
 public:
  explicit delta_writer(delta_plan const& plan)
      : plan_{plan}, base_digests_{plan.base_tensors}, tuned_digests_{tuned_tensors(plan)} {
    index_.reserve(plan.tensors.size());
    for (auto const& [tuned, base] : plan.tensors) {
      tensor const* predictor = base != nullptr && predicts(*base, *tuned) ? base : nullptr;
      index_.push_back({tuned, predictor != nullptr ? std::optional{predictor->name} : std::nullopt,
                        std::vector<std::uint32_t>(divide_up(tuned->count(), tile_elements))});
      if (predictor != nullptr && predictor->dims != tuned->dims)
        predictor = &fitted_.emplace_back(tensor{*tuned, fitted(*predictor, tuned->bytes())});
      scan_.add(encoders_.emplace_back(index_.back(), *tuned, predictor, sink_));
    }
    base_digests_.attach(scan_.items);
    tuned_digests_.attach(scan_.items);
  }

  std::uint64_t write(engine& runner) {
    std::string files;
    output_target target = plan_.target;
    for (indexed_file const& file : plan_.side_files) {
      files += file.packed;
      if (!file.packed.empty()) target.readers = target.readers.limited_by(file.readers);
    }
    weights_file const file{file_name, header(metadata_with_digests(), 0, 0, files.size()).size(), 0};
    checkpoint_writer writer{runner, target, {&file, 1}, {}};
    sink_ = [&](std::string_view frames) { writer.append_frames(frames); };
    runner.scan(scan_);
    plan_.before_commit();
    std::uint64_t const end = writer.end_of_frames();
    std::string const index = packed_index(index_, plan_.tuned_metadata, plan_.side_files);
    writer.complete(0, {{0, header(metadata_with_digests(), end - file.known_bytes, index.size(), files.size())},
                        {end, index + files}});
    writer.commit();
    return end + index.size() + files.size();
  }

 private:
  static std::vector<tensor const*> tuned_tensors(delta_plan const& plan) {
    return vector_from(plan.tensors, &encoded_tensor::tuned);
  }

  [[nodiscard]] object metadata_with_digests() const {
    object metadata = plan_.metadata;
    metadata.set(delta_keys::format, name_of(delta_keys::version::exact));
    metadata.set(delta_keys::base_digest, base_digests_.model_digest_text());
    metadata.set(delta_keys::tuned_digest, tuned_digests_.model_digest_text());
    return metadata;
  }

  delta_plan const& plan_;
  std::vector<indexed_tensor> index_;
  std::deque<tensor> fitted_;
  digest_collector base_digests_;
  digest_collector tuned_digests_;
  frame_sink sink_;
  std::deque<frame_encoder> encoders_;
  scan_plan scan_{.is_ordered = true};
};

}  // namespace

std::uint64_t write_delta(engine& runner, delta_plan const& plan) { return delta_writer{plan}.write(runner); }

}  // namespace gpudiff::exact
