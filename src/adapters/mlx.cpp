#include "adapters/mlx.hpp"

#include "adapters/names.hpp"
#include "core/format.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "models/names.hpp"
#include "models/views.hpp"

namespace gpudiff::adapters {
namespace {

/// As transformers saves the experts of `mlp.switch_mlp.up_proj`.
std::string name_of_expert(std::string const& stack, std::uint64_t expert) {
  std::string name = replace_all(stack + ".", ".switch_mlp.", formatted(".experts.{}.", expert));
  for (auto const& [mixtrals, usual] : names_table()["experts"].members()) {
    if (contains(name, ".block_sparse_moe.")) name = replace_all(name, usual.text(), mixtrals);
  }
  name.pop_back();
  return name == stack ? formatted("{}.{}", stack, expert) : name;
}

}  // namespace

bool is_mlx_factor(tensor const* entry) { return entry->name.ends_with(".lora_a") || entry->name.ends_with(".lora_b"); }

std::uint64_t bytes_beside_mlx_factors(std::span<tensor const* const> tensors) {
  std::uint64_t bytes = 0;
  for (tensor const* entry : tensors) bytes += is_mlx_factor(entry) ? 0 : entry->bytes();
  return bytes;
}

std::vector<tensor const*> as_peft_tensors(std::span<tensor const* const> tensors, std::deque<tensor>& views,
                                           places_in_stacks& stacks) {
  constexpr std::uint64_t most_experts = 1 << 16;
  std::vector<tensor const*> all;
  auto const add = [&](tensor view, std::string const& name) {
    view.name = "base_model.model." + name;
    all.push_back(&views.emplace_back(std::move(view)));
  };
  for (tensor const* entry : tensors) {
    std::string const module = entry->name.substr(0, entry->name.rfind('.'));
    char const factor = entry->name.ends_with("a") ? 'A' : 'B';
    bool const is_factor = is_mlx_factor(entry) && is_rearrangeable(*entry);
    if (is_factor && entry->dims.size() == 2) {
      add(transposed(*entry), is_embedding({{}, module}) ? formatted("{}.lora_embedding_{}", module, factor)
                                                         : formatted("{}.lora_{}.weight", module, factor));
    } else if (is_factor && entry->dims.size() == 3 && entry->dims[0] <= most_experts) {
      for (std::uint64_t expert = 0; expert < entry->dims[0]; ++expert) {
        std::string const name = name_of_expert(module, expert);
        stacks[name] = {module, expert};
        add(piece_of(*entry, {entry->dims[1], entry->dims[2]}, expert), formatted("{}.lora_{}.weight", name, factor));
      }
    } else if (entry->name.ends_with(".m") && !is_embedding({{}, module})) {
      add(*entry, module + ".lora_magnitude_vector");
    } else {
      add(*entry, entry->name);
    }
  }
  return all;
}

}  // namespace gpudiff::adapters
