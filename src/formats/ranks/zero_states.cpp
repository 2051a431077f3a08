#include "formats/ranks/zero_states.hpp"

#include <algorithm>

#include "core/ranges.hpp"
#include "formats/torch/flatten.hpp"
#include "formats/torch/rebuild.hpp"
#include "formats/unread.hpp"

namespace gpudiff::ranks {
namespace {

using pickle::heap;
using pickle::item;

std::vector<zero_parameter> parameters_in(heap const& objects, item shapes) {
  std::vector<zero_parameter> parameters;
  for (torch::named_item const& entry : torch::entries_of(objects, shapes)) {
    parameters.push_back({entry.name, with_context("tensor '" + entry.name + "'", [&] {
                            shape dims = objects.counts(entry.content, "dimension");
                            byte_size(dtype::f64, dims);
                            return dims;
                          })});
  }
  return parameters;
}

flat_part flat_part_of(rank_file const& file, torch::rebuilder& builder, item found, std::string const& name) {
  return with_context("tensor '" + name + "'", [&] {
    if (!torch::is_tensor(file.saved.objects, found)) fail(errc::corrupt_file, "this rank's part of it is missing");
    return flat_part{file.path(), builder.rebuild(found)};
  });
}

}  // namespace

zero_model read_zero_model(torch::container const& saved) {
  heap const& objects = saved.objects;
  zero_model model;
  item const shapes = objects.get(saved.root, "param_shapes");
  // Early versions have one dict for all groups.
  if (!objects.pairs(shapes).empty()) model.groups.push_back(parameters_in(objects, shapes));
  std::size_t count = 0;
  for (item const group : objects.sequence(shapes)) {
    require_room_for_tensor(count += objects.pairs(group).size() / 2);
    model.groups.push_back(parameters_in(objects, group));
  }
  model.frozen = parameters_in(objects, objects.get(saved.root, "frozen_param_shapes"));
  item const shared = objects.get(saved.root, "shared_params");
  for (torch::named_item const& alias : torch::entries_of(objects, shared))
    model.aliases[alias.name] = objects.text(alias.content);
  for (item const pair : objects.sequence(shared))
    model.aliases[std::string{objects.text(objects.at(pair, 0))}] = objects.text(objects.at(pair, 1));
  for (item const name : objects.sequence(objects.get(saved.root, "buffer_names")))
    model.buffers.emplace(objects.text(name));
  return model;
}

std::vector<flat_part> read_frozen_shares(rank_file const& file, std::vector<zero_parameter> const& frozen) {
  heap const& objects = file.saved.objects;
  std::map<std::string, item> fragments;
  for (torch::named_item const& entry :
       torch::entries_of(objects, objects.get(file.saved.root, "frozen_param_fragments")))
    fragments[entry.name] = entry.content;
  torch::rebuilder builder{file.saved};
  return vector_from(frozen, [&](zero_parameter const& parameter) {
    return flat_part_of(file, builder, fragments[parameter.name], parameter.name);
  });
}

zero_optimizer read_zero_optimizer(rank_file const& file) {
  heap const& objects = file.saved.objects;
  item const state = objects.get(file.saved.root, "optimizer_state_dict");
  zero_optimizer result;
  item const count = objects.get(state, "partition_count");
  if (count.type == pickle::kind::integer) result.ranks = heap::count(count, "partition count");
  for (item const entry : objects.sequence(count))
    result.ranks = std::max(result.ranks, heap::count(entry, "partition count"));
  torch::rebuilder builder{file.saved};
  for (char const* key : {"single_partition_of_fp32_groups", "fp32_flat_groups"}) {
    for (item const group : objects.sequence(objects.get(state, key)))
      result.partitions.push_back(
          flat_part_of(file, builder, group, formatted("{}.{}", key, result.partitions.size())));
  }
  std::size_t total = 0;
  for (item const group : objects.sequence(objects.get(state, "param_alignment_paddings"))) {
    require_room_for_tensor(total += objects.sequence(group).size());
    shape& paddings = result.paddings.emplace_back();
    for (item const padding : objects.sequence(group)) paddings.push_back(heap::count(padding, "padding"));
  }
  return result;
}

void report_partitioned_parameters(torch::container const& saved, std::string const& path, checkpoint& index) {
  heap const& objects = saved.objects;
  bool const has_shapes = objects.get(saved.root, "param_shapes").is_container() ||
                          objects.get(saved.root, "frozen_param_shapes").is_container();
  item const module = objects.get(saved.root, "module");
  if (!has_shapes || objects.pairs(module).empty()) return;
  zero_model model = read_zero_model(saved);
  model.groups.push_back(std::move(model.frozen));
  std::map<std::string, item> stored;
  for (torch::named_item const& entry : torch::entries_of(objects, module)) stored[entry.name] = entry.content;
  torch::rebuilder builder{saved};
  for (std::vector<zero_parameter> const& group : model.groups) {
    for (zero_parameter const& parameter : group) {
      item const found = stored[parameter.name];
      if (!torch::unwrap_tensor(objects, found).is_dense()) continue;
      // A placeholder has no values, or one in early versions.
      if (builder.rebuild(found).count() >= std::min<std::uint64_t>(element_count(parameter.dims), 2)) continue;
      return report_unread(index, path, {{"ZeRO-3 partitions", true}},
                           "the parameters in this file are empty, so give the folder that holds it");
    }
  }
}

}  // namespace gpudiff::ranks
