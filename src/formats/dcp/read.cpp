#include "formats/dcp/read.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/contains.hpp"
#include "core/text.hpp"
#include "formats/pickle/read.hpp"
#include "formats/torch/dtypes.hpp"
#include "formats/torch/flatten.hpp"
#include "formats/torch/globals.hpp"
#include "formats/torch/read.hpp"
#include "formats/torch/rebuild.hpp"
#include "formats/views/assembled.hpp"
#include "io/paths.hpp"

namespace gpudiff::dcp {
namespace {

using pickle::heap;
using pickle::item;

/// A byte range that holds a whole torch.save file.
struct stored_range {
  std::string file;
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
  bool is_compressed = false;
};

struct described_tensor {
  dtype type = dtype::f32;
  shape dims;
  std::map<shape, shape> chunks;  ///< sizes by corner
};

/// What the metadata files say. With one for each rank, each knows its own chunks.
struct catalogue {
  std::map<std::string, described_tensor> tensors;
  std::set<std::string> others;
  /// The top key of each name that came from a nested dict. A flat name can have the same dots.
  std::map<std::string, std::string> outer_keys;
  std::map<std::pair<std::string, shape>, stored_range> ranges;
};

void describe_tensor(heap const& objects, item entry, described_tensor& described) {
  item const properties = objects.attribute(entry, "properties");
  item const first = objects.at(objects.state_of(properties), 0);
  std::string_view const type_name =
      objects.text(first.type == pickle::kind::global ? first : objects.attribute(properties, "dtype"));
  std::optional<dtype> const type = torch::dtype_of_global(type_name);
  if (!type) fail(errc::unsupported, "its dtype '{}' is unsupported", type_name);
  described.type = *type;
  described.dims = objects.counts(objects.attribute(entry, "size"), "dimension");
  for (item const chunk : objects.sequence(objects.attribute(entry, "chunks"))) {
    shape sizes = objects.counts(objects.attribute(chunk, "sizes"), "chunk size");
    if (element_count(sizes) != 0)
      described.chunks[objects.counts(objects.attribute(chunk, "offsets"), "chunk offset")] = std::move(sizes);
  }
}

void add_to_catalogue(heap const& objects, item metadata, catalogue& all) {
  item const entries = objects.attribute(metadata, "state_dict_metadata");
  if (!entries.is_container()) fail(errc::corrupt_file, "this pickle is not the metadata of a distributed checkpoint");
  std::span<item const> pairs = objects.pairs(entries);
  for (; !pairs.empty(); pairs = pairs.subspan(2)) {
    std::string const name{objects.text(pairs[0])};
    require_room_for_tensor(all.tensors.size());
    if (objects.function_of(pairs[1]).ends_with(".TensorStorageMetadata")) {
      with_context("tensor '" + name + "'", [&] { describe_tensor(objects, pairs[1], all.tensors[name]); });
    } else {
      all.others.insert(name);
    }
  }
  for (pairs = objects.pairs(objects.attribute(metadata, "planner_data")); !pairs.empty(); pairs = pairs.subspan(2)) {
    std::span<item const> const keys = objects.sequence(pairs[1]);
    if (keys.size() > 1) all.outer_keys[std::string{objects.text(pairs[0])}] = objects.text(keys[0]);
  }
  for (pairs = objects.pairs(objects.attribute(metadata, "storage_data")); !pairs.empty(); pairs = pairs.subspan(2)) {
    item const corner = objects.attribute(pairs[0], "offset");
    all.ranges[{std::string{objects.text(objects.attribute(pairs[0], "fqn"))},
                corner.is_container() ? objects.counts(corner, "chunk offset") : shape{}}] = {
        std::string{objects.text(objects.attribute(pairs[1], "relative_path"))},
        heap::count(objects.attribute(pairs[1], "offset"), "offset"),
        heap::count(objects.attribute(pairs[1], "length"), "length"),
        !objects.sequence(objects.attribute(pairs[1], "transform_descriptors")).empty()};
  }
}

class folder_reader {
 public:
  folder_reader(file_opener const& open_file, bool list_checksums)
      : open_file_{open_file}, list_checksums_{list_checksums} {
    index_.format = file_format::dcp;
  }

  void read_metadata(std::string const& name) {
    std::shared_ptr<input_file const> const file = index_.files.emplace_back(open_file_(name));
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

  checkpoint finish(std::string const& root) {
    std::string const prefix = root.empty() ? usual_prefix() : root == "." ? "" : root + ".";
    index_.has_other_parts = !prefix.empty();
    std::set<std::string> top_keys;
    for (auto const& [name, described] : all_.tensors) {
      top_keys.insert(name.substr(0, name.find('.')));
      if (!name.starts_with(prefix)) continue;
      location where = with_context("tensor '" + name + "'",
                                    [&, &name = name, &described = described] { return assemble(name, described); });
      shape dims = described.dims;
      if (described.type == dtype::f4)
        dims.empty() ? dims.push_back(2) : static_cast<void>(dims.back() = checked_multiply(dims.back(), 2));
      byte_size(described.type, dims);
      index_.tensors.push_back({{name.substr(prefix.size()), described.type, std::move(dims)}, std::move(where)});
    }
    if (index_.tensors.empty() && !prefix.empty()) {
      fail(errc::usage, "--root '{}': there are no tensors under it; the keys with tensors are {}", root,
           join_some({top_keys.begin(), top_keys.end()}, 10));
    }
    for (std::string const& name : all_.others) add_scalar(name);
    sort_tensors(index_);
    return std::move(index_);
  }

 private:
  [[nodiscard]] std::string usual_prefix() const {
    for (std::string const key : torch::usual_roots) {
      auto const holds_tensor = [&](auto const& entry) {
        return entry.second == key && all_.tensors.contains(entry.first);
      };
      if (std::any_of(all_.outer_keys.begin(), all_.outer_keys.end(), holds_tensor)) return key + ".";
    }
    return {};
  }

  location assemble(std::string const& name, described_tensor const& described) {
    std::vector<tensor_box> chunks;
    for (auto const& [corner, dims] : described.chunks) {
      torch::container const saved = open_range(name, corner);
      if (!torch::is_tensor(saved.objects, saved.root))
        fail(errc::corrupt_file, "its chunk at {} holds no tensor", shape_text(corner));
      tensor const chunk = torch::rebuilder{saved}.rebuild(saved.root);
      if (chunk.type != described.type ||
          chunk.count() / torch::values_per_element(chunk.type) != element_count(dims)) {
        fail(errc::corrupt_file, "its chunk at {} is {} {}, not what the metadata says", shape_text(corner),
             name_of(chunk.type), shape_text(chunk.dims));
      }
      chunks.push_back({corner, dims, chunk.where});
      for (checksummed_bytes& record : list_checksums_ ? saved.list_checksums() : std::vector<checksummed_bytes>{}) {
        record.name = name + ": " + record.name;
        index_.checksums.push_back(std::move(record));
      }
    }
    return assembled(described.dims, traits_of(described.type).block_bytes, std::move(chunks));
  }

  /// Values at the top, such as a step counter. Those deeper down are an optimizer's settings, thousands of them.
  void add_scalar(std::string const& name) {
    constexpr std::uint64_t largest = 1 << 16;
    auto const range = all_.ranges.find({name, {}});
    if (contains(name, '.') || range == all_.ranges.end() || range->second.bytes > largest) return;
    torch::container const saved = with_context("'" + name + "'", [&] { return open_range(name, {}); });
    if (value scalar = torch::scalar_value(saved.objects, saved.root); !scalar.is_null())
      index_.metadata.add(name, std::move(scalar));
  }

  torch::container open_range(std::string const& name, shape const& corner) {
    auto const found = all_.ranges.find({name, corner});
    if (found == all_.ranges.end())
      fail(errc::corrupt_file, "there is a gap: its chunk at {} is in no file", shape_text(corner));
    stored_range const& range = found->second;
    if (range.is_compressed)
      fail(errc::unsupported, "its chunks are compressed by an extension, which is unsupported; save it without");
    return with_context(
        range.file, [&] { return torch::open_zip_container(files_.at(range.file).after(range.offset), range.bytes); });
  }

  [[nodiscard]] std::vector<std::string> tensors_past(input_file const& file) const {
    std::vector<std::string> lost;
    for (auto const& [chunk, range] : all_.ranges) {
      if (range.file == file_name_of(file.path()) && range.offset + range.bytes > file.size())
        lost.push_back("'" + chunk.first + "'");
    }
    return lost;
  }

  file_opener const& open_file_;
  bool list_checksums_;
  catalogue all_;
  std::map<std::string, location> files_;
  checkpoint index_;
};

}  // namespace

std::vector<std::string> metadata_files(std::vector<std::string> const& names) {
  if (contains(names, ".metadata")) return {".metadata"};
  std::vector<std::string> of_ranks = names;
  std::erase_if(of_ranks, [](std::string const& name) { return !glob_matches("__[0-9]*.metadata", name); });
  return of_ranks;
}

checkpoint read(std::vector<std::string> const& metadata_names, file_opener const& open_file, std::string const& root,
                bool list_checksums) {
  folder_reader folder{open_file, list_checksums};
  for (std::string const& name : metadata_names) folder.read_metadata(name);
  folder.open_data_files();
  return folder.finish(root);
}

}  // namespace gpudiff::dcp
