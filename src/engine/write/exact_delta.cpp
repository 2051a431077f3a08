#include "engine/write/exact_delta.hpp"

#include <deque>

#include "engine/measures/digest.hpp"
#include "formats/delta_keys.hpp"
#include "formats/exact_delta/codec.hpp"
#include "formats/exact_delta/predictor.hpp"

namespace gpudiff::exact {
namespace {

static_assert(tile_elements == kernels::tile_elements, "a tile of a scan becomes one frame");

class delta_writer {
 public:
  explicit delta_writer(delta_plan const& plan)
      : plan_{plan}, base_digests_{plan.base_tensors}, tuned_digests_{tuned_tensors(plan)} {
    for (encoded_tensor const& entry : plan.tensors) {
      std::vector<tensor const*> inputs{entry.tuned};
      if (entry.base != nullptr && predicts(*entry.base, *entry.tuned)) {
        inputs.push_back(entry.base->dims == entry.tuned->dims
                             ? entry.base
                             : &fitted_.emplace_back(tensor{*entry.tuned, fitted(*entry.base, entry.tuned->bytes())}));
      }
      index_.push_back({entry.tuned, inputs.size() > 1 ? std::optional{entry.base->name} : std::nullopt,
                        std::vector<std::uint32_t>(divide_up(entry.tuned->count(), tile_elements))});
      scan_.items.push_back({.inputs = std::move(inputs)});
    }
    base_digests_.attach(scan_.items);
    tuned_digests_.attach(scan_.items);
  }

  std::uint64_t write(engine& runner) {
    scan_.frames = {[this](tile_view const& tile, std::string& frames) { encode(tile, frames); }, {}};
    scan_.deliver = [this](std::size_t item, scan_result const& found) {
      base_digests_.take(scan_.items[item], found);
      tuned_digests_.take(scan_.items[item], found);
    };
    std::string files;
    output_target target = plan_.target;
    for (indexed_file const& file : plan_.side_files) {
      files += file.packed;
      if (!file.packed.empty()) target.readers = target.readers.limited_by(file.readers);
    }
    weights_file const file{file_name, header(metadata_with_digests(), 0, 0, files.size()).size(), 0};
    checkpoint_writer writer{runner, target, {&file, 1}, {}};
    writer.scan(scan_);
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
    std::vector<tensor const*> tensors;
    tensors.reserve(plan.tensors.size());
    for (encoded_tensor const& entry : plan.tensors) tensors.push_back(entry.tuned);
    return tensors;
  }

  [[nodiscard]] object metadata_with_digests() const {
    object metadata = plan_.metadata;
    metadata.set(delta_keys::format, name_of(delta_keys::version::exact));
    metadata.set(delta_keys::base_digest, base_digests_.model_digest_text());
    metadata.set(delta_keys::tuned_digest, tuned_digests_.model_digest_text());
    return metadata;
  }

  void encode(tile_view const& tile, std::string& frames) {
    if (tile.item >= plan_.tensors.size()) return;  // It is read for its digest alone.
    std::size_t const before = frames.size();
    encode_tile(plan_.tensors[tile.item].tuned->type, tile.inputs.size() > 1 ? tile.inputs[1] : byte_view{},
                tile.inputs[0], frames);
    index_[tile.item].frame_sizes[tile.tile] = static_cast<std::uint32_t>(frames.size() - before);
  }

  delta_plan const& plan_;
  std::vector<indexed_tensor> index_;
  std::deque<tensor> fitted_;
  digest_collector base_digests_;
  digest_collector tuned_digests_;
  scan_plan scan_;
};

}  // namespace

std::uint64_t write_delta(engine& runner, delta_plan const& plan) { return delta_writer{plan}.write(runner); }

}  // namespace gpudiff::exact
