#include "models/fused_parts.hpp"

#include <set>
#include <utility>

#include "core/ranges.hpp"

namespace gpudiff {
namespace {

/// The rows of the keys, which the values have too.
std::set<std::uint64_t> likely_key_rows(tensor const& entry, checkpoint const& index) {
  std::uint64_t const rows = entry.dims[0];
  std::set<std::uint64_t> sizes{rows / 3};
  // The queries have as many rows as the output projection has columns, which is often the model's width.
  std::string const module = entry.name.substr(0, entry.name.rfind("qkv"));
  for (std::string const& name : {module + "o_proj.weight", entry.name.substr(0, entry.name.rfind('.')) + ".weight"}) {
    tensor const* const matrix = index.find(name);
    if (matrix != nullptr && matrix->dims.size() == 2 && matrix->dims[1] < rows)
      sizes.insert((rows - matrix->dims[1]) / 2);
  }
  sizes.erase(0);
  return sizes;
}

}  // namespace

std::vector<tensor_run> fused_parts_of(tensor const& entry, checkpoint const& index) {
  constexpr std::uint64_t most_experts = 1 << 16;
  bool const is_stack = entry.dims.size() == 3 && contains(entry.name, "experts.") && entry.dims[0] <= most_experts;
  bool const has_halves =
      contains(entry.name, "gate_up_proj") || entry.name.ends_with("w13_weight") || contains(entry.name, "linear_fc1");
  bool const has_thirds = !is_stack && contains(entry.name, "qkv");
  if (!(is_stack || has_halves || has_thirds) || entry.dims.empty() || entry.count() == 0 || is_blocked(entry.type))
    return {};
  shape const dims{entry.dims.begin() + (is_stack ? 1 : 0), entry.dims.end()};
  std::uint64_t const row = element_count(dims) / dims[0];
  std::set<tensor_run> runs;
  auto const divide = [&](std::uint64_t first, std::initializer_list<std::uint64_t> sizes) {
    for (std::uint64_t const rows : sizes) {
      shape part = dims;
      part[0] = rows;
      runs.insert({std::exchange(first, first + rows * row), std::move(part)});
    }
  };
  for (std::uint64_t first = 0; first < entry.count(); first += element_count(dims)) {
    if (is_stack) divide(first, {dims[0]});
    if (has_halves && dims[0] % 2 == 0) divide(first, {dims[0] / 2, dims[0] / 2});
  }
  for (std::uint64_t const keys : has_thirds ? likely_key_rows(entry, index) : std::set<std::uint64_t>{})
    divide(0, {dims[0] - 2 * keys, keys, keys});
  return {runs.begin(), runs.end()};
}

}  // namespace gpudiff
