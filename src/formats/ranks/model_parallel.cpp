#include "formats/ranks/readers.hpp"

#include <algorithm>
#include <set>

#include "core/ranges.hpp"
#include "core/text.hpp"
#include "formats/ranks/rank_file.hpp"
#include "formats/torch/read.hpp"
#include "io/paths.hpp"

namespace gpudiff::ranks {
namespace {

constexpr std::string_view megatron_prefix = "mp_rank_";

/// The tensor rank, then the pipeline and the expert rank where there are several. Empty for another name.
shape megatron_coordinate(std::string const& name) {
  if (!name.starts_with(megatron_prefix)) return {};
  shape coordinate;
  for (std::string const& field : split(name.substr(megatron_prefix.size()), '_')) {
    std::optional<std::uint64_t> const number = number_between(field, "", "");
    if (!number || coordinate.size() == 3) return {};
    coordinate.push_back(*number);
  }
  return coordinate;
}

std::optional<std::uint64_t> meta_rank(std::string_view name) {
  return name.size() == std::string_view{"consolidated.00.pth"}.size() ? number_between(name, "consolidated.", ".pth")
                                                                       : std::nullopt;
}

void add_side(checkpoint& whole, rank_file const& file, std::string const& prefix, std::string const& root,
              open_options const& options) {
  checkpoint part = with_context(file.path(), [&] { return torch::read(file.saved, file.path(), root); });
  if (whole.files.empty()) whole.metadata = part.metadata;
  absorb_rank(whole, file, part, prefix, options);
  append_tensors(whole, std::move(part.tensors), prefix);
}

/// Every pair of a tensor and a pipeline rank must be there. The training arguments know of ranks past the last.
void require_megatron_ranks(std::string const& folder, std::vector<std::string> const& names, rank_file const& first) {
  pickle::heap const& objects = first.saved.objects;
  auto const setting = [&](char const* name) {
    pickle::item const found = objects.attribute(objects.get(first.saved.root, "args"), name);
    return found.type == pickle::kind::integer && found.bits > 0 ? static_cast<std::uint64_t>(found.bits) : 0;
  };
  std::uint64_t tensor_ranks = setting("tensor_model_parallel_size");
  std::uint64_t stages = setting("pipeline_model_parallel_size");
  bool const has_stages = stages != 1 && megatron_coordinate(names[0]).size() > 1;
  std::set<std::pair<std::uint64_t, std::uint64_t>> present;
  for (std::string const& name : names) {
    shape const coordinate = megatron_coordinate(name);
    std::uint64_t const stage = has_stages && coordinate.size() > 1 ? coordinate[1] : 0;
    present.emplace(coordinate[0], stage);
    tensor_ranks = std::max(tensor_ranks, coordinate[0] + 1);
    stages = std::max(stages, stage + 1);
  }
  for (std::uint64_t rank = 0; rank < tensor_ranks; ++rank) {
    for (std::uint64_t stage = 0; stage < (has_stages ? stages : 1); ++stage) {
      if (present.contains({rank, stage})) continue;
      fail_missing_rank(folder, has_stages ? formatted("{} of stage {}", rank, stage) : std::to_string(rank),
                        formatted("mp_rank_{:02}{}", rank, has_stages ? formatted("_{:03}", stage) : ""));
    }
  }
}

/// Meta's downloads come with a list of their files.
std::uint64_t ranks_in_checklist(store const& files, std::string const& folder) {
  std::string const path = join_path(folder, "checklist.chk");
  std::uint64_t const size = files.status(path).value_or(file_status{}).size;
  if (size == 0 || size > (1 << 20)) return 0;
  std::uint64_t count = 0;
  for (std::string const& line :
       split(with_context(path, [&] { return whole_file(files.open(path)).read(0, size); }), '\n')) {
    if (auto const rank = meta_rank(trimmed(line.substr(line.rfind(' ') + 1)))) count = std::max(count, *rank + 1);
  }
  return count;
}

}  // namespace

bool is_megatron_rank(std::string const& name) { return !megatron_coordinate(name).empty(); }
bool is_meta_rank(std::string const& name) { return meta_rank(name).has_value(); }

checkpoint read_megatron(std::string const& folder, open_options const& options) {
  store const& files = *options.files;
  std::vector<std::string> names = files.list(folder);
  std::erase_if(names, [](std::string const& name) { return !is_megatron_rank(name); });
  checkpoint whole;
  whole.format = file_format::torch;
  for (std::string const& name : names) {
    std::string const own = join_path(folder, name);
    std::vector<std::string> const inside = files.list(own);
    char const* const weights = contains(inside, "model_rng.pt") ? "model_rng.pt" : "model_optim_rng.pt";
    if (!contains(inside, weights))
      fail_missing_rank(folder, name.substr(megatron_prefix.size()), join_path(name, weights));
    std::string const prefix = names.size() > 1 ? name + "." : "";
    {
      rank_file const file = open_rank_file(files, join_path(own, weights));
      if (whole.files.empty()) require_megatron_ranks(folder, names, file);
      add_side(whole, file, prefix, options.root, options);
    }
    if (!contains(inside, "distrib_optim.pt")) continue;
    if (options.root == ".") {
      add_side(whole, open_rank_file(files, join_path(own, "distrib_optim.pt")), prefix + "distrib_optim.", ".",
               options);
    } else {
      list_unread(whole, {{prefix + "distrib_optim", false}});
      whole.has_other_parts = true;
    }
  }
  with_context(folder, [&] { sort_tensors(whole); });
  return whole;
}

checkpoint read_meta(std::string const& folder, open_options const& options) {
  names_by_rank found;
  for (std::string const& name : options.files->list(folder)) {
    if (auto const rank = meta_rank(name)) found[*rank] = name;
  }
  std::uint64_t const count = std::max<std::uint64_t>(found.size(), ranks_in_checklist(*options.files, folder));
  checkpoint whole;
  whole.format = file_format::torch;
  for (std::uint64_t rank = 0; rank < count; ++rank) {
    if (!found.contains(rank))
      fail_missing_rank(folder, std::to_string(rank), formatted("consolidated.{:02}.pth", rank));
    add_side(whole, open_rank_file(*options.files, join_path(folder, found[rank])),
             count > 1 ? formatted("consolidated.{:02}.", rank) : "", options.root, options);
  }
  with_context(folder, [&] { sort_tensors(whole); });
  return whole;
}

}  // namespace gpudiff::ranks
