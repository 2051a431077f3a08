#include "formats/dcp/read.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/ranges.hpp"
#include "core/text.hpp"
#include "formats/dcp/catalogue.hpp"
#include "formats/dcp/hugging_face.hpp"
#include "formats/pickle/read.hpp"
#include "formats/ranks/rank_file.hpp"
#include "formats/safetensors/safetensors.hpp"
#include "formats/torch/dtypes.hpp"
#include "formats/torch/flatten.hpp"
#include "formats/torch/globals.hpp"
#include "formats/torch/read.hpp"
#include "formats/torch/rebuild.hpp"
#include "formats/training_state.hpp"
#include "formats/unread.hpp"
#include "formats/views/rearranged.hpp"
#include "io/paths.hpp"

namespace gpudiff::dcp {
namespace {

using pickle::heap;
using pickle::item;

class folder_reader {
 public:
  folder_reader(file_opener const& open_file, bool list_checksums)
      : open_file_{open_file}, list_checksums_{list_checksums} {
    index_.format = file_format::dcp;
  }

  void read_metadata(std::string const& name) {
    std::shared_ptr<input_file const> const file = index_.files.emplace_back(open_file_(name));
    folder_ = parent_of(file->path()).empty() ? "." : parent_of(file->path());
    with_context(name, [&] {
      heap objects;
      byte_cursor input{whole_file(file), file->size(), "the pickle"};
      add_to_catalogue(objects, pickle::read(input, objects), all_);
      checkpoint noted;
      torch::note_foreign_globals(objects, file->path(), noted);
      absorb_provenance(index_, noted);
    });
  }

  /// All of them, whatever part is read: a rank's file that is missing or short is a damaged checkpoint.
  void open_data_files() {
    std::map<std::string, std::uint64_t> needed;
    for (auto const& [chunk, range] : all_.ranges)
      needed[range.file] = std::max(needed[range.file], checked_add(range.offset, range.bytes));
    for (auto const& [name, size] : needed) {
      std::shared_ptr<input_file const> const file = index_.files.emplace_back(open_file_(name));
      if (file->size() < size)
        with_context(name, [&, size = size] { fail_truncated(file->size(), size, tensors_past(*file)); });
      files_[name] = whole_file(file);
    }
  }

  void choose_root(std::string const& root) {
    root_ = root;
    prefix_ = root.empty() ? usual_prefix() : root == "." ? "" : root + ".";
    index_.has_other_parts = !prefix_.empty();
  }

  /// Megatron keeps the iteration and all else that is not sharded in a torch file beside the ranks'.
  void read_common(std::string const& name) {
    std::shared_ptr<input_file const> const file = index_.files.emplace_back(open_file_(name));
    with_context(name, [&] {
      torch::container const saved = torch::open_zip_container(whole_file(file), file->size());
      add_scalars(torch::scalars_in(saved.objects, saved.root));
      add_object("common", saved);
    });
  }

  checkpoint finish() {
    announce_chunks();
    for (auto const& [name, described] : all_.tensors) {
      if (!is_chosen(name)) continue;
      location where = with_context("tensor '" + name + "'",
                                    [&, &name = name, &described = described] { return assemble(name, described); });
      shape dims = described.dims;
      if (described.type == dtype::f4 && dims.empty()) dims.push_back(1);
      if (described.type == dtype::f4) dims.back() = checked_multiply(dims.back(), 2);
      byte_size(described.type, dims);
      index_.tensors.push_back({{name.substr(prefix_.size()), described.type, std::move(dims)}, std::move(where)});
    }
    for (std::string const& name : all_.others) with_context("'" + name + "'", [&] { read_other(name); });
    if (index_.tensors.empty() && !prefix_.empty()) {
      fail_empty_root(root_, left_out_);
    }
    report_outside_root(index_, folder_, left_out_);
    sort_tensors(index_);
    return std::move(index_);
  }

 private:
  /// Each chunk is a torch file of its own, which is read at both ends.
  void announce_chunks() const {
    constexpr std::uint64_t end_bytes = 2048;
    for (auto const& [key, range] : all_.ranges) {
      if (!key.first.starts_with(prefix_)) continue;
      files_.at(range.file).announce(range.offset, end_bytes);
      files_.at(range.file).announce(range.offset + range.bytes - std::min(range.bytes, end_bytes), end_bytes);
    }
  }

  /// Whether a tensor lies under the root. If not, its part is noted as unread.
  bool is_chosen(std::string const& name) {
    if (name.starts_with(prefix_)) return true;
    left_out_.push_back({part_beside(prefix_, name), root_.empty() && !is_training_state(name)});
    return false;
  }

  [[nodiscard]] std::string usual_prefix() const {
    for (std::string const key : torch::usual_roots) {
      auto const holds_tensor = [&](auto const& entry) {
        return entry.second == key && all_.tensors.contains(entry.first);
      };
      if (std::ranges::any_of(all_.outer_keys, holds_tensor)) return key + ".";
    }
    return {};
  }

  location assemble(std::string const& name, described_tensor const& described) {
    std::vector<tensor_box> chunks;
    for (auto const& [corner, dims] : described.chunks) {
      tensor const chunk = open_chunk(name, corner);
      if (chunk.type != described.type ||
          chunk.count() / torch::values_per_element(chunk.type) != element_count(dims)) {
        fail(errc::corrupt_file, "its chunk at {} is {} {}, not what the metadata says", shape_text(corner),
             name_of(chunk.type), shape_text(chunk.dims));
      }
      chunks.push_back({corner, dims, chunk.where});
    }
    return assembled(described.dims, traits_of(described.type).block_bytes, std::move(chunks));
  }

  tensor open_chunk(std::string const& name, shape const& corner) {
    auto const found = all_.ranges.find({name, corner});
    if (found == all_.ranges.end())
      fail(errc::corrupt_file, "there is a gap: its chunk at {} is in no file", shape_text(corner));
    stored_range const& range = found->second;
    if (range.is_compressed)
      fail(errc::unsupported, "its chunks are compressed by an extension, which is unsupported; save it without");
    return with_context(range.file, [&] {
      if (starts_safetensors(range)) return chunk_in_safetensors(range, name, corner);
      torch::container const saved = open_range(range);
      if (!torch::is_tensor(saved.objects, saved.root))
        fail(errc::corrupt_file, "its chunk at {} holds no tensor", shape_text(corner));
      add_checksums(name, saved);
      return torch::rebuilder{saved}.rebuild(saved.root);
    });
  }

  /// In a ZIP file, this byte is the method of the first record.
  [[nodiscard]] bool starts_safetensors(stored_range const& range) const {
    location const& file = files_.at(range.file);
    constexpr std::uint64_t length_bytes = 8;
    return file.data->plain_file()->size() - range.offset > length_bytes &&
           file.read(range.offset + length_bytes, 1) == "{";
  }

  tensor chunk_in_safetensors(stored_range const& range, std::string const& name, shape const& corner) {
    auto const [place, is_new] = safetensors_.try_emplace({range.file, range.offset});
    safetensors_part& part = place->second;
    if (is_new) {
      location const& file = files_.at(range.file);
      part.index = read_safetensors(file.after(range.offset), file.data->plain_file()->size() - range.offset);
      absorb_provenance(index_, part.index);
      value const places = chunk_places(part.index);
      for (member const& entry : places.members()) part.corners[entry.key] = corner_in(entry.content);
    }
    tensor const* const chunk = part.index.find(name);
    if (chunk == nullptr || part.corners[name] != corner)
      fail(errc::corrupt_file, "its chunk at {} is not in the file", shape_text(corner));
    return *chunk;
  }

  [[nodiscard]] torch::container open_range(stored_range const& range) const {
    return torch::open_zip_container(files_.at(range.file).after(range.offset), range.bytes);
  }

  /// Whatever was neither a tensor nor a container of them is pickled whole, and may have tensors inside.
  void read_other(std::string const& name) {
    auto const found = all_.ranges.find({name, {}});
    if (found == all_.ranges.end()) return;
    stored_range const& range = found->second;
    // Those below the top are mostly an optimizer's settings, thousands of them.
    bool const is_top = !contains(name, '.');
    bool const is_state = is_training_state(name);
    if (!is_top && is_state && (root_.empty() || !name.starts_with(prefix_))) return;
    if (range.is_compressed || range.bytes < 4 || files_.at(range.file).read(range.offset, 4) != "PK\x03\x04")
      return report_unread(index_, folder_, {{name, !is_state}}, "it is not in the form that torch.save writes");
    torch::container const saved = with_context(range.file, [&] { return open_range(range); });
    if (value scalar = torch::scalar_value(saved.objects, saved.root);
        is_top && !scalar.is_null() && range.bytes <= (1 << 16))
      index_.metadata.set(name, std::move(scalar));
    // Newer versions of Megatron keep common.pt's content here, in a list of one.
    if (name.starts_with("common_state")) {
      std::span<item const> const list = saved.objects.sequence(saved.root);
      add_scalars(torch::scalars_in(saved.objects, list.empty() ? saved.root : list[0]));
    }
    add_object(name, saved);
  }

  void add_object(std::string const& name, torch::container const& saved) {
    add_checksums(name, saved);
    checkpoint inner = torch::read(saved, join_path(folder_, name), ".");
    for (tensor& entry : inner.tensors) {
      entry.name = entry.name.empty() ? name : name + "." + entry.name;
      if (!is_chosen(entry.name)) continue;
      // Among flat names there is no root to keep random states and the like apart from the weights.
      if (root_.empty() && is_training_state(entry.name)) {
        left_out_.push_back({name, false});
        continue;
      }
      entry.name.erase(0, prefix_.size());
      require_room_for_tensor(index_.tensors.size());
      index_.tensors.push_back(std::move(entry));
    }
    if (!inner.unread.empty())
      left_out_.push_back({name, !is_training_state(name) && (root_.empty() || name.starts_with(prefix_))});
  }

  void add_scalars(object const& scalars) {
    for (member const& scalar : scalars) index_.metadata.set(scalar.key, scalar.content);
  }

  void add_checksums(std::string const& name, torch::container const& saved) {
    if (!list_checksums_) return;
    for (checksummed_bytes& record : saved.list_checksums()) {
      record.name = name + ": " + record.name;
      index_.checksums.push_back(std::move(record));
    }
  }

  [[nodiscard]] std::vector<std::string> tensors_past(input_file const& file) const {
    std::vector<std::string> lost;
    for (auto const& [chunk, range] : all_.ranges) {
      if (range.file == file_name_of(file.path()) && range.offset + range.bytes > file.size())
        lost.push_back("'" + chunk.first + "'");
    }
    return lost;
  }

  struct safetensors_part {
    checkpoint index;
    std::map<std::string, shape> corners;
  };

  file_opener const& open_file_;
  bool list_checksums_;
  catalogue all_;
  std::map<std::string, location> files_;
  std::map<std::pair<std::string, std::uint64_t>, safetensors_part> safetensors_;  ///< by file and offset
  std::string folder_, root_, prefix_;
  std::vector<unread_part> left_out_;
  checkpoint index_;
};

/// Without the one `.metadata`, each rank that wrote data must have its own.
void require_metadata_of_ranks(std::vector<std::string> const& names) {
  if (contains(names, ".metadata")) return;
  std::set<std::uint64_t> described;
  std::uint64_t count = 0;
  for (std::string const& name : names) {
    auto rank = ranks::number_between(name, "__", ".metadata");
    if (rank) described.insert(*rank);
    if (name.ends_with(".distcp")) rank = ranks::number_between(name.substr(0, name.rfind('_')), "__", "");
    if (rank) count = std::max(count, *rank + 1);
  }
  for (std::uint64_t rank = 0; rank < count; ++rank) {
    if (!described.contains(rank)) fail(errc::corrupt_file, "rank {0} is missing: there is no __{0}.metadata", rank);
  }
}

}  // namespace

std::vector<std::string> metadata_files(std::vector<std::string> const& names) {
  if (contains(names, ".metadata")) return {".metadata"};
  std::vector<std::string> of_ranks = names;
  std::erase_if(of_ranks, [](std::string const& name) { return !glob_matches("__[0-9]*.metadata", name); });
  return of_ranks;
}

checkpoint read(std::vector<std::string> const& names, file_opener const& open_file, std::string const& root,
                bool list_checksums) {
  require_metadata_of_ranks(names);
  folder_reader folder{open_file, list_checksums};
  for (std::string const& name : metadata_files(names)) folder.read_metadata(name);
  folder.open_data_files();
  folder.choose_root(root);
  if (contains(names, "common.pt")) folder.read_common("common.pt");
  return folder.finish();
}

}  // namespace gpudiff::dcp
