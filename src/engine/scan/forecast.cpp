#include "engine/scan/forecast.hpp"

#include <algorithm>
#include <charconv>
#include <map>

#include "core/ranges.hpp"
#include "core/text.hpp"
#include "engine/scan/tile_recipe.hpp"
#include "kernels/cuda/cuda_backend.hpp"
#include "kernels/self_test.hpp"
#include "weights/packed_source.hpp"

namespace gpudiff {

rate_table rates_with(std::string_view changes) {
  rate_table rates;
  std::map<std::string, double*, std::less<>> entries{{"read", &rates.read},       {"hash", &rates.hash},
                                                      {"decode", &rates.decode},   {"bus", &rates.bus},
                                                      {"start", &rates.start},     {"scan", &rates.scan},
                                                      {"compile", &rates.compile}, {"gpu_kernel", &rates.gpu_kernel},
                                                      {"product", &rates.product}, {"gpu_product", &rates.gpu_product}};
  for (std::size_t kind = 0; kind < kernels::kernel_count; ++kind)
    entries.emplace(kernels::kernel_names.at(kind), &rates.cpu_kernels.at(kind));
  for (std::string const& change : split(changes, ',')) {
    if (trimmed(change).empty()) continue;
    std::vector<std::string> const sides = split(change, '=');
    auto const entry = entries.find(trimmed(sides.front()));
    if (entry == entries.end()) {
      std::vector<std::string> const names = vector_from(entries, [](auto const& rate) { return rate.first; });
      fail(errc::usage, "'{}' names no rate; they are {}", change, join(names, ", "));
    }
    std::string_view const text = trimmed(sides.back());
    double& number = *entry->second;
    auto const [end, problem] = std::from_chars(text.data(), text.data() + text.size(), number);
    bool const is_time = &number == &rates.start || &number == &rates.scan || &number == &rates.compile;
    if (sides.size() != 2 || problem != std::errc{} || end != text.data() + text.size() ||
        !(number > 0 || (is_time && number == 0)))
      fail(errc::usage, "'{}': expected {}=X with a positive number", change, entry->first);
  }
  return rates;
}

bool has_kernels(scan_plan const& plan) {
  return std::ranges::any_of(plan.items, [](scan_item const& item) {
    return std::ranges::any_of(item.measures, [](measure const* one) { return one->request().kernel.has_value(); });
  });
}

forecast forecast_of(scan_plan const& plan, unsigned threads, rate_table const& rates) {
  forecast result;
  // In nanoseconds, which bytes over GB/s are.
  double on_host = 0;
  double in_cpu_kernels = 0;
  double on_bus = 0;
  double in_gpu_kernels = 0;
  tile_recipe recipe;
  for (scan_item const& item : plan.items) {
    recipe.prepare(item);
    double const operand_bytes = 2 * static_cast<double>(item.count());
    for (auto const& [kernel, place] : recipe.uses().host_kernels)
      on_host += static_cast<double>(item.inputs[place]->bytes()) / rates.hash;
    for (tensor const* input : item.inputs) {
      auto const stored = static_cast<double>(weights::stored_bytes(*input));
      on_host += stored / rates.read;
      on_bus += stored / rates.bus;
      if (is_blocked(input->type) || input->is_packed()) in_cpu_kernels += operand_bytes / rates.decode;
    }
    for (tile_recipe::kernel_step const& step : recipe.kernels()) {
      double const bytes = recipe.uses().measures[step.use].inputs * operand_bytes;
      in_cpu_kernels += bytes / rates.cpu_kernels.at(static_cast<std::size_t>(step.settings.kind));
      in_gpu_kernels += bytes / rates.gpu_kernel;
    }
  }
  result.cpu_seconds = 1e-9 * (on_host + in_cpu_kernels) / threads;
  result.gpu_seconds =
      rates.scan + 1e-9 * std::max({on_host / std::min(threads, kernels::cuda_lanes), on_bus, in_gpu_kernels});
  return result;
}

}  // namespace gpudiff
