#include "formats/dcp/catalogue.hpp"

#include "formats/checkpoint.hpp"
#include "formats/torch/dtypes.hpp"

namespace gpudiff::dcp {
namespace {

using pickle::heap;
using pickle::item;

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

}  // namespace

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

}  // namespace gpudiff::dcp
