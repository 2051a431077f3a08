#include "engine/exact_delta.hpp"

#include <algorithm>
#include <deque>

#include "core/json_write.hpp"
#include "engine/digest.hpp"
#include "formats/delta_keys.hpp"
#include "formats/exact_delta/codec.hpp"
#include "formats/exact_delta/predictor.hpp"
#include "formats/safetensors/write.hpp"

namespace gpudiff::exact {
namespace {

using kernels::tile_elements;

/// The file's first bytes, padded to `size` so that they can be written last.
std::string header_of(object const& metadata, std::uint64_t frame_bytes, std::uint64_t index_bytes, std::size_t size) {
  std::array<tensor_header, 2> const parts{{{"frames", dtype::u8, {frame_bytes}}, {"index", dtype::u8, {index_bytes}}}};
  std::string header = lay_out_safetensors({parts, metadata, {}}).framing.at(0).bytes;
  header.resize(std::max(size, header.size()), ' ');
  std::uint64_t const length = header.size() - sizeof length;
  std::memcpy(header.data(), &length, sizeof length);
  return header;
}

class delta_writer {
 public:
  explicit delta_writer(delta_plan const& plan)
      : plan_{plan},
        frame_sizes_(plan.tensors.size()),
        base_digests_{plan.base_tensors},
        tuned_digests_{tuned_tensors(plan)} {
    for (encoded_tensor const& entry : plan.tensors) {
      std::vector<tensor const*> inputs{entry.tuned};
      if (entry.base != nullptr && predicts(*entry.base, *entry.tuned)) {
        inputs.push_back(entry.base->dims == entry.tuned->dims
                             ? entry.base
                             : &fitted_.emplace_back(tensor{*entry.tuned, fitted(*entry.base, entry.tuned->bytes())}));
      }
      frame_sizes_[scan_.items.size()].resize(divide_up(entry.tuned->count(), tile_elements));
      scan_.items.push_back({.inputs = std::move(inputs)});
    }
    base_digests_.attach(scan_.items);
    tuned_digests_.attach(scan_.items);
  }

  std::uint64_t write(engine& runner) {
    object metadata = metadata_with_digests();
    std::size_t const header_bytes = header_of(metadata, 1ULL << 62, 1ULL << 62, 0).size();
    std::optional<atomic_file> file;
    if (!plan_.dry_run) file.emplace(plan_.path);
    std::uint64_t end = header_bytes;
    auto const append = [&](std::string_view bytes) {
      if (file) file->write(end, bytes_in(bytes));
      end += bytes.size();
    };
    scan_.frames = {[this](tile_view const& tile, std::string& frames) { encode(tile, frames); }, append};
    scan_.deliver = [this](std::size_t item, scan_result const& found) {
      base_digests_.take(scan_.items[item], found);
      tuned_digests_.take(scan_.items[item], found);
    };
    runner.scan(scan_);

    std::uint64_t const frame_bytes = end - header_bytes;
    append(pack_text(to_json(index())));
    plan_.before_commit();
    if (!file) return end;
    file->write(
        0, bytes_in(header_of(metadata_with_digests(), frame_bytes, end - header_bytes - frame_bytes, header_bytes)));
    runner.watcher().throw_if_stopped();
    file->commit();
    return end;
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
    metadata.set(delta_keys::format, delta_keys::exact_format);
    metadata.set(delta_keys::base_digest, base_digests_.model_digest_text());
    metadata.set(delta_keys::tuned_digest, tuned_digests_.model_digest_text());
    return metadata;
  }

  void encode(tile_view const& tile, std::string& frames) {
    if (tile.item >= plan_.tensors.size()) return;  // It is read for its digest alone.
    std::size_t const before = frames.size();
    encode_tile(plan_.tensors[tile.item].tuned->type, tile.inputs.size() > 1 ? tile.inputs[1] : byte_view{},
                tile.inputs[0], frames);
    frame_sizes_[tile.item][tile.tile] = static_cast<std::uint32_t>(frames.size() - before);
  }

  [[nodiscard]] value index() const {
    auto const describe = [this](std::size_t i) {
      tensor const& tuned = *plan_.tensors[i].tuned;
      std::vector<std::uint32_t> const& sizes = frame_sizes_[i];
      bool const is_unchanged = std::all_of(sizes.begin(), sizes.end(), [](std::uint32_t size) { return size == 0; });
      return object{{"name", tuned.name},
                    {"dtype", name_of(tuned.type)},
                    {"shape", tuned.dims},
                    {"base", scan_.items[i].inputs.size() > 1 ? value{plan_.tensors[i].base->name} : value{}},
                    {"frames", is_unchanged ? array{} : array(sizes.begin(), sizes.end())}};
    };
    return object{{"metadata", plan_.tuned_metadata}, {"tensors", lazy_array{plan_.tensors.size(), describe}}};
  }

  delta_plan const& plan_;
  std::vector<std::vector<std::uint32_t>> frame_sizes_;
  std::deque<tensor> fitted_;
  digest_collector base_digests_;
  digest_collector tuned_digests_;
  scan_plan scan_;
};

}  // namespace

std::uint64_t write_delta(engine& runner, delta_plan const& plan) { return delta_writer{plan}.write(runner); }

}  // namespace gpudiff::exact
