#include "engine/measures/statistics.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/measures/quartiles.hpp"
#include "engine/scan/read_ahead.hpp"
#include "engine/scan/transfers.hpp"

namespace gpudiff {
namespace {

std::uint32_t pattern_bytes(tensor const& input) { return traits_of(kernels::pattern_type(input.type)).block_bytes; }
bool is_small(tensor const& input) { return input.count() <= kernels::sort_limit; }
/// One histogram of its bit patterns tells everything about such a tensor.
bool is_narrow(tensor const& input) { return pattern_bytes(input) <= 2; }
std::uint64_t passes_of(tensor const& input) {
  return is_small(input) || is_narrow(input) ? 1 : pattern_bytes(input) / 2;
}

/// Doubles suffice, since narrow values are within F32's range and the list is short.
moments moments_of_list(value_list const& values) {
  moments result{.finite = values.finite_count, .nan = values.nan, .inf = values.inf};
  if (values.finite.empty()) return result;
  result.min = values.finite.front().value + 0.0;
  result.max = values.finite.back().value + 0.0;
  double sum = 0;
  for (auto const& [number, count] : values.finite) {
    sum += number * static_cast<double>(count);
    result.zeros += number == 0 ? count : 0;
  }
  double const mean = std::clamp(sum / static_cast<double>(result.finite), result.min, result.max);
  double m2 = 0;
  double m3 = 0;
  double m4 = 0;
  for (auto const& [number, count] : values.finite) {
    double const d = number - mean;
    double const weighted = d * d * static_cast<double>(count);
    m2 += weighted;
    m3 += weighted * d;
    m4 += weighted * d * d;
  }
  result.mean = mean;
  result.m2 = m2;
  result.m3 = m3;
  result.m4 = m4;
  return result;
}

statistics statistics_of(moments const& sums) {
  statistics result{.nan = sums.nan, .inf = sums.inf, .zeros = sums.zeros};
  if (sums.finite == 0) return result;
  auto const n = static_cast<long double>(sums.finite);
  long double const variance = sums.min == sums.max ? 0 : std::max(0.0L, sums.m2 / n);
  result.min = sums.min;
  result.max = sums.max;
  result.mean = std::clamp(static_cast<double>(sums.mean), sums.min, sums.max) + 0.0;
  result.variance = static_cast<double>(variance);
  result.std_dev = static_cast<double>(std::sqrt(variance));
  // SciPy's test for a spread too small to have a shape.
  if (std::sqrt(variance) > std::numeric_limits<double>::epsilon() * std::abs(sums.mean)) {
    result.skewness = static_cast<double>(sums.m3 / n / (variance * std::sqrt(variance)));
    result.kurtosis = static_cast<double>(sums.m4 / n / (variance * variance) - 3);
  }
  return result;
}

void set_quartiles(statistics& result, quartiles const& found) {
  result.lower_quartile = found[0];
  result.median = found[1];
  result.upper_quartile = found[2];
}

void set_bars(statistics& result, value_list const& values) {
  std::array<double, std::tuple_size_v<decltype(result.bars)>> counts{};
  for (auto const& [number, count] : values.finite) {
    double const share =
        result.max > result.min ? (number / 2 - result.min / 2) / (result.max / 2 - result.min / 2) : 0.5;
    counts[static_cast<std::size_t>((share > 0 ? std::min(share, 0.999) : 0) * counts.size())] +=
        static_cast<double>(count);
  }
  double const tallest = std::max(1.0, *std::max_element(counts.begin(), counts.end()));
  for (std::size_t i = 0; i < counts.size(); ++i)
    result.bars[i] = static_cast<std::uint8_t>(std::ceil(100 * counts[i] / tallest));
}

scan_plan first_pass_over(std::span<tensor const* const> tensors) {
  scan_plan pass;
  pass.items.reserve(tensors.size());
  for (tensor const* input : tensors) {
    pass.items.push_back(
        {.inputs = {input},
         .wanted = {.moments = is_small(*input) || !is_narrow(*input),
                    .sorted = is_small(*input),
                    .histogram = !is_small(*input)},
         .digits = {.shift = is_narrow(*input) ? 0 : 8 * pattern_bytes(*input) - kernels::digit_bits}});
  }
  return pass;
}

/// The first few. Their later passes follow soon after the first, and find their bytes in the page cache.
std::span<tensor const* const> first_group_of(std::span<tensor const* const> tensors, unsigned threads) {
  std::uint64_t const group_bytes = std::uint64_t{std::max(4U, threads)} << 26;
  std::size_t size = 0;
  for (std::uint64_t bytes = 0; size < tensors.size() && bytes < group_bytes; ++size) {
    if (passes_of(*tensors[size]) > 1) bytes += tensors[size]->bytes();
  }
  return tensors.first(size);
}

/// Measures some tensors to the end, in as many passes as they need.
class group_measurement {
 public:
  group_measurement(std::span<tensor const* const> tensors, std::span<statistics> results, bool with_bars)
      : tensors_{tensors}, results_{results}, searches_(tensors.size()), with_bars_{with_bars} {}

  /// Takes this group's first pass, and the next one's to fetch ahead.
  void run(engine& runner, scan_plan first, scan_plan const& next) {
    first.deliver = [this](std::size_t i, scan_result const& found) { take_first_pass(i, found); };
    runner.scan(first);
    // The later passes would leave the disk idle.
    read_ahead fetcher{next, 8 << 20, runner.threads()};
    if (!next.items.empty()) fetcher.start();
    while (refine(runner)) {
    }
  }

 private:
  void take_first_pass(std::size_t i, scan_result const& found) {
    tensor const& input = *tensors_[i];
    dtype const type = kernels::pattern_type(input.type);
    moments const& measured = found.inputs[0].values;
    if (is_small(input) && !with_bars_ && measured.finite != 0 && measured.finite == input.count()) {
      results_[i] = statistics_of(measured);
      return set_quartiles(results_[i], quartiles_of_sorted(type, found.sorted));
    }
    if (is_small(input) || is_narrow(input)) {
      value_list const values =
          is_small(input) ? values_of_sorted(type, found.sorted) : values_of_bins(type, found.bins);
      results_[i] = statistics_of(is_small(input) ? measured : moments_of_list(values));
      if (values.finite_count != 0) set_quartiles(results_[i], quartiles_of(values));
      if (with_bars_) set_bars(results_[i], values);
      return;
    }
    results_[i] = statistics_of(measured);
    if (measured.finite == 0) return;
    if (with_bars_) set_bars(results_[i], values_of_bins(type, found.bins));
    if (measured.min == measured.max) return set_quartiles(results_[i], {measured.min, measured.min, measured.min});
    searches_[i] = std::make_unique<radix_select>(type);
    searches_[i]->narrow(found.bins, measured.finite);
  }

  /// Returns whether there was anything left to refine.
  bool refine(engine& runner) {
    scan_plan pass;
    std::vector<std::size_t> tensor_of_item;
    for (std::size_t i = 0; i < searches_.size(); ++i) {
      if (!searches_[i] || searches_[i]->is_done()) continue;
      pass.items.push_back({.inputs = {tensors_[i]}, .wanted = {.histogram = true}, .digits = searches_[i]->query()});
      tensor_of_item.push_back(i);
    }
    pass.deliver = [&](std::size_t item, scan_result const& found) {
      std::size_t const i = tensor_of_item[item];
      try {
        searches_[i]->narrow(found.bins, tensors_[i]->count() - results_[i].nan - results_[i].inf);
      } catch (error const& cause) {
        fail_reading(*tensors_[i], cause);
      }
      if (searches_[i]->is_done()) set_quartiles(results_[i], searches_[i]->result());
    };
    runner.scan(pass);
    return !pass.items.empty();
  }

  std::span<tensor const* const> tensors_;
  std::span<statistics> results_;
  std::vector<std::unique_ptr<radix_select>> searches_;
  bool with_bars_;
};

}  // namespace

std::vector<statistics> measure_statistics(engine& runner, std::span<tensor const* const> tensors, bool with_bars) {
  std::uint64_t total_bytes = 0;
  for (tensor const* input : tensors) total_bytes += weights::stored_bytes(*input) * passes_of(*input);
  runner.expect(total_bytes);

  std::vector<statistics> results(tensors.size());
  auto const first_pass_from = [&](std::size_t first) {
    return first_pass_over(first_group_of(tensors.subspan(first), runner.threads()));
  };
  scan_plan next = first_pass_from(0);
  for (std::size_t first = 0; first < tensors.size();) {
    std::size_t const size = next.items.size();
    scan_plan current = std::exchange(next, first_pass_from(first + size));
    group_measurement measurement{tensors.subspan(first, size), std::span{results}.subspan(first, size), with_bars};
    measurement.run(runner, std::move(current), next);
    first += size;
  }
  return results;
}

}  // namespace gpudiff
