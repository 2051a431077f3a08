#include "engine/write/rewrite.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "engine/scan/schedule.hpp"
#include "formats/containers.hpp"
#include "io/paths.hpp"
#include "kernels/common/transform.hpp"

namespace gpudiff {
namespace {

void require_computable(output_tensor const& output, output_measure const& made) {
  tensor const& first = *output.inputs[0];
  if (is_quantized(output.header.type)) {
    fail(errc::refused,
         "{}: tensor '{}' is quantized ({}), which the output cannot hold; give --dtype, to cast if need be, to decode "
         "it",
         first.where.data->origin(), first.name, name_of(first.type));
  }
  if (made.copies()) return;
  for (tensor const* input : output.inputs) {
    if (!is_real(input->type) || !kernels::is_encodable(output.header.type)) {
      fail(errc::unsupported, "{}: tensor '{}': cannot convert {} to {}; leave it out with --exclude",
           input->where.data->origin(), input->name, name_of(input->type), name_of(output.header.type));
    }
  }
}

class rewriter {
 public:
  rewriter(engine& runner, rewrite_plan const& plan)
      : runner_{runner},
        plan_{plan},
        metadata_{plan.metadata},
        shards_{plan.folder.shards},
        outputs_(plan.tensors.begin(), plan.tensors.end()),
        items_(plan.tensors.size()) {
    if (!names_folder(plan.target.path)) {
      shards_ = {{"", std::vector<std::size_t>(plan.tensors.size())}};
      std::iota(shards_[0].tensors.begin(), shards_[0].tensors.end(), 0);
    }
    for (std::size_t i = 0; i < items_.size(); ++i) {
      require_computable(plan.tensors[i], outputs_[i]);
      items_[i].add(outputs_[i]);
      if (plan.target.dry_run && outputs_[i].copies()) items_[i].measures.clear();
    }
    for (std::uint32_t number = 0; number < shards_.size(); ++number) place_tensors(number);
    for (side_file const& file : plan.folder.side_files) result_.files.push_back({file.name, file.bytes});
  }

  rewrite_result run() {
    checkpoint_writer writer{runner_, plan_.target, files_, plan_.folder.side_files};
    for (std::size_t i = 0; i < outputs_.size(); ++i) outputs_[i].sink = writer.sink(items_[i].sink);
    write_tensors();
    std::vector<std::uint32_t> checksums;
    for (output_measure const& output : outputs_) {
      result_.losses.push_back(output.found.loss);
      checksums.push_back(output.checksum.value_or(0));
    }
    if (plan_.before_commit) plan_.before_commit(result_, metadata_);
    for (std::size_t number = 0; number < shards_.size(); ++number) {
      file_layout const layout = lay_out(number, checksums);
      if (layout.size != files_[number].known_bytes)
        throw std::logic_error{"late metadata changed the size of the header"};
      writer.complete(number, layout.framing);
    }
    writer.commit();
    return std::move(result_);
  }

 private:
  /// Only a lone file can be of a format with checksums, and it has all tensors in their order.
  [[nodiscard]] file_layout lay_out(std::size_t number, std::span<std::uint32_t const> checksums) const {
    shard_plan const& shard = shards_[number];
    std::vector<tensor_header> headers;
    headers.reserve(shard.tensors.size());
    for (std::size_t const i : shard.tensors)
      headers.emplace_back(plan_.tensors[i].header).name.erase(0, shard.prefix_bytes);
    return lay_out_file(plan_.target.path + shard.name,
                        {headers, number == 0 ? metadata_ : object{{"format", metadata_["format"]}}, checksums});
  }

  void place_tensors(std::uint32_t number) {
    shard_plan const& shard = shards_[number];
    file_layout const layout = lay_out(number, {});
    files_.push_back({shard.name, layout.size, 0});
    result_.files.push_back({shard.name, layout.size});
    for (std::size_t place = 0; place < shard.tensors.size(); ++place) {
      items_[shard.tensors[place]].sink = number;
      output_measure& output = outputs_[shard.tensors[place]];
      output.offset = layout.offsets[place];
      if (layout.needs_checksums && !plan_.target.dry_run) output.checksum = 0;
      files_.back().tensor_bytes += plan_.tensors[shard.tensors[place]].header.bytes();
    }
  }

  void write_tensors() {
    constexpr std::uint64_t cached_bytes = 1 << 30;
    if (plan_.digests != nullptr) plan_.digests->attach(items_);
    for (std::size_t first = 0, end = 0; first < items_.size(); first = end) {
      for (std::uint64_t bytes = 0; end < items_.size() && (bytes < cached_bytes || !plan_.combining.prepare); ++end)
        bytes += items_[end].stored_bytes;
      if (plan_.combining.prepare && first < plan_.tensors.size()) prepare(first, std::min(end, plan_.tensors.size()));
      write_some(first, end);
    }
  }

  void prepare(std::size_t first, std::size_t end) {
    std::vector<combination const*> combinations(end - first);
    plan_.combining.prepare(std::span{plan_.tensors}.subspan(first, end - first), combinations);
    for (std::size_t i = first; i < end; ++i) outputs_[i].combined = combinations[i - first];
  }

  /// The items after the tensors' own are read for their digests.
  void write_some(std::size_t first, std::size_t end) {
    std::vector<std::size_t> numbers;
    scan_plan scan;
    for (std::size_t i = first; i < end; ++i) {
      if (items_[i].measures.empty()) continue;
      scan.items.push_back(std::move(items_[i]));
      numbers.push_back(i);
    }
    scan.on_finished = [&](std::size_t item) {
      std::size_t const i = numbers[item];
      if (i < outputs_.size() && outputs_[i].found.spoiled_by != 0)
        plan_.combining.on_spoiled(plan_.tensors[i], outputs_[i].found.spoiled_by - 1);
    };
    runner_.scan(scan);
  }

  engine& runner_;
  rewrite_plan const& plan_;
  object metadata_;
  std::vector<shard_plan> shards_;
  std::vector<weights_file> files_;
  std::vector<output_measure> outputs_;
  std::vector<scan_item> items_;
  rewrite_result result_;
};

}  // namespace

rewrite_result rewrite(engine& runner, rewrite_plan const& plan) { return rewriter{runner, plan}.run(); }

}  // namespace gpudiff
