#include "engine/scan/tile_recipe.hpp"

#include <algorithm>

namespace gpudiff {
namespace {

/// In a scan that jobs share, the item may read another job's tensor with the same values.
std::uint32_t place_in(scan_item const& item, tensor const* input) {
  auto const* found = std::ranges::find(item.inputs, input);
  if (found == item.inputs.end())
    found =
        std::ranges::find(item.inputs, identity_of(*input), [](tensor const* other) { return identity_of(*other); });
  return static_cast<std::uint32_t>(found - item.inputs.begin());
}

}  // namespace

void tile_recipe::prepare(scan_item const& item) {
  kernels_.clear();
  uses_.host_kernels.clear();
  uses_.measures.clear();
  uses_.places.clear();
  needs_bytes_.assign(item.inputs.size(), false);
  input_bytes_ = histogram_tables_ = 0;
  std::vector<std::uint32_t> with_substitutes;
  for (measure* const owner : item.measures) {
    tile_request const asked = owner->request();
    auto const number = static_cast<std::uint32_t>(uses_.measures.size());
    measure_use& use = uses_.measures.emplace_back(measure_use{owner, static_cast<std::uint32_t>(uses_.places.size()),
                                                               static_cast<std::uint32_t>(owner->inputs().size())});
    for (tensor const* input : owner->inputs()) {
      uses_.places.push_back(place_in(item, input));
      if (asked.needs_bytes || asked.host_kernel != nullptr) needs_bytes_[uses_.places.back()] = true;
    }
    input_bytes_ += asked.extra_input_bytes;
    if (asked.substitute) {
      with_substitutes.push_back(number);
    } else if (asked.kernel) {
      use.segment = share_kernel(*asked.kernel, number, asked.varies, true);
    }
    if (asked.host_kernel == nullptr) continue;
    tile_uses::host_step const step{asked.host_kernel, uses_.places_of(use)[0]};
    use.host_kernel = std::ranges::find(uses_.host_kernels, step) - uses_.host_kernels.begin();
    if (use.host_kernel == uses_.host_kernels.size()) uses_.host_kernels.push_back(step);
  }
  for (std::uint32_t const number : with_substitutes) {
    tile_request const asked = uses_.measures[number].owner->request();
    uses_.measures[number].segment = share_kernel(asked.substitute.value(), number, false, false);
    if (!uses_.measures[number].segment)
      uses_.measures[number].segment = share_kernel(asked.kernel.value(), number, false, true);
  }
}

std::optional<std::uint32_t> tile_recipe::share_kernel(kernels::segment settings, std::uint32_t use, bool varies,
                                                       bool may_add) {
  std::span<std::uint32_t const> const own = uses_.places_of(uses_.measures[use]);
  shape const& dims = uses_.measures[use].owner->inputs()[0]->dims;
  if (settings.row_length == 0) settings.row_length = dims.empty() ? 1 : dims.back();
  kernel_step const step{settings, own[0], own[own.size() > 1 ? 1 : 0], use, varies};
  auto const found = std::ranges::find_if(kernels_, [&](kernel_step const& other) {
    return !varies && !other.varies && other.a == step.a && other.b == step.b && other.settings == settings;
  });
  if (found != kernels_.end()) return found - kernels_.begin();
  if (!may_add) return std::nullopt;
  if (settings.kind == kernels::kernel::histogram) histogram_tables_ += settings.digits.tables();
  kernels_.push_back(step);
  return kernels_.size() - 1;
}

std::size_t tile_recipe::output_bytes(std::uint64_t first, std::uint32_t count) const {
  std::size_t bytes = 0;
  for (kernel_step const& step : kernels_) {
    if (has_output(step.settings.kind))
      bytes += kernels::padded_bytes(step.settings.out.type, step.settings.output_count(first, count));
  }
  return bytes;
}

void tile_recipe::apply(kernels::batch& batch, std::span<kernels::operand const> operands, std::uint64_t first,
                        std::uint32_t count, bool ends_range) const {
  std::uint8_t histograms = 0;
  for (kernel_step const& step : kernels_) {
    kernels::segment& work = batch.segments.emplace_back(step.settings);
    work.first_element = first;
    work.count = count;
    work.ends_run = ends_range;
    work.a = operands[step.a];
    work.b = operands[step.b];
    if (work.kind == kernels::kernel::histogram) work.run = histograms++;
    if (has_output(work.kind)) work.out = kernels::add_output(batch, work.out.type, work.output_count());
    if (!step.varies) continue;
    std::vector<kernels::operand> own;
    for (std::uint32_t const place : uses_.places_of(uses_.measures[step.use])) own.push_back(operands[place]);
    uses_.measures[step.use].owner->adapt(work, batch, own);
  }
}

}  // namespace gpudiff
