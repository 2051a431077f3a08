#include "engine/measures/statistics.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <utility>

#include "core/parallel.hpp"
#include "core/prefault.hpp"
#include "engine/measures/bracketed.hpp"
#include "engine/measures/histogram.hpp"
#include "engine/measures/moments.hpp"
#include "engine/measures/quartiles.hpp"
#include "engine/scan/read_ahead.hpp"
#include "weights/packed_source.hpp"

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

/// The first few. Their later passes follow soon after the first, and find their bytes in the page cache.
std::span<tensor const* const> first_group_of(std::span<tensor const* const> tensors, engine const& runner) {
  std::uint64_t const group_bytes = std::uint64_t{std::max(4U, runner.threads())} << 26;
  std::size_t const most_tensors = tensors.empty() ? 0 : runner.items_per_scan(*tensors[tensors.size() / 2]);
  std::size_t size = 0;
  for (std::uint64_t bytes = 0; size < std::min(tensors.size(), most_tensors) && bytes < group_bytes; ++size) {
    if (passes_of(*tensors[size]) > 1) bytes += tensors[size]->bytes();
  }
  return tensors.first(size);
}

/// Measures one tensor to the end, in as many passes as it needs.
class tensor_statistics {
 public:
  tensor_statistics(tensor const& input, statistics& result, bool with_bars)
      : input_{input}, result_{result}, moments_{input}, sorted_{input, !with_bars}, with_bars_{with_bars} {}

  [[nodiscard]] bool wants_sample() const { return !with_bars_ && suits_brackets(input_); }
  /// False if the tensor is not in the page cache.
  bool take_sample() {
    if (!is_in_page_cache(input_)) return false;
    brackets_ = bracket_measure::from_sample(input_);
    return true;
  }

  void add_first_pass(scan_item& item) {
    if (is_small(input_) || !is_narrow(input_)) item.add(moments_);
    if (is_small(input_)) {
      item.add(sorted_);
    } else if (brackets_) {
      item.add(*brackets_);
    } else {
      item.add(new_histogram({.shift = is_narrow(input_) ? 0 : 8 * pattern_bytes(input_) - kernels::digit_bits}));
    }
  }

  [[nodiscard]] bool needs_another_pass() const { return search_ && !search_->is_done(); }
  /// Null once the quartiles are known.
  measure* next_pass() { return needs_another_pass() ? &new_histogram(search_->query()) : nullptr; }

  void finish_pass() {
    if (brackets_) return finish_brackets(*std::exchange(brackets_, nullptr));
    std::unique_ptr<histogram_measure> const counted = std::move(histogram_);
    if (!search_)
      return finish_first_pass(counted ? counted->found : std::span<kernels::bin_count const>{},
                               std::exchange(sorted_.found, {}));
    reading(input_, [&] { search_->narrow(counted->found, moments_.found.finite); });
    if (search_->is_done()) set_quartiles(result_, search_->result());
  }

 private:
  measure& new_histogram(kernels::digit_query const& digits) {
    return *(histogram_ = std::make_unique<histogram_measure>(input_, digits));
  }

  void finish_brackets(bracket_measure const& brackets) {
    result_ = statistics_of(moments_.found);
    std::optional<quartiles> const found = moments_.found.finite == input_.count() ? brackets.result() : std::nullopt;
    if (found) return set_quartiles(result_, *found);
    if (moments_.found.finite != 0) search_ = std::make_unique<radix_select>(dtype::f32);
  }

  void finish_first_pass(std::span<kernels::bin_count const> bins, byte_view sorted) {
    dtype const type = kernels::pattern_type(input_.type);
    moments const& measured = moments_.found;
    if (is_small(input_) && !with_bars_ && measured.finite != 0 && measured.finite == input_.count()) {
      result_ = statistics_of(measured);
      kernels::quartile_partial const& given = sorted_.at_quartiles;
      return set_quartiles(result_, given.is_given ? quartiles_between(given.values, measured.finite)
                                                   : quartiles_of_sorted(type, sorted));
    }
    if (is_small(input_) || is_narrow(input_)) {
      value_list const values = is_small(input_) ? values_of_sorted(type, sorted) : values_of_bins(type, bins);
      result_ = statistics_of(is_small(input_) ? measured : moments_of_list(values));
      if (values.finite_count != 0) set_quartiles(result_, quartiles_of(values));
      if (with_bars_) set_bars(result_, values);
      return;
    }
    result_ = statistics_of(measured);
    if (measured.finite == 0) return;
    if (with_bars_) set_bars(result_, values_of_bins(type, bins));
    if (measured.min == measured.max) return set_quartiles(result_, {measured.min, measured.min, measured.min});
    search_ = std::make_unique<radix_select>(type);
    search_->narrow(bins, measured.finite);
  }

  tensor const& input_;
  statistics& result_;
  moments_measure moments_;
  sort_measure sorted_;
  std::unique_ptr<histogram_measure> histogram_;
  std::unique_ptr<bracket_measure> brackets_;
  std::unique_ptr<radix_select> search_;
  bool with_bars_;
};

/// `next` is fetched during the later passes, which would leave the disk idle.
void measure_group(engine& runner, std::span<tensor_statistics> group, std::span<tensor const* const> next,
                   std::span<std::unique_ptr<measure> const> further) {
  std::vector<tensor_statistics*> measured;
  for (tensor_statistics& one : group) {
    if (one.wants_sample()) measured.push_back(&one);
  }
  // Asking a cold file for its pages starts small reads, which hold up the large ones. So the first miss ends it.
  std::atomic<bool> is_cold = false;
  parallel_for(measured.size(), runner.threads(), [&](std::size_t i) {
    if (!is_cold && !measured[i]->take_sample()) is_cold = true;
  });
  measured.clear();
  scan_plan pass{.on_finished = [&](std::size_t item) { measured[item]->finish_pass(); }};
  reserve_filled(pass.items, group.size());
  for (tensor_statistics& one : group) measured.emplace_back(&one)->add_first_pass(pass.items.emplace_back());
  for (std::size_t i = 0; i < further.size(); ++i) pass.items[i].add(*further[i]);
  runner.scan(pass);

  auto const reads_again = [](tensor_statistics const* one) { return one->needs_another_pass(); };
  if (std::ranges::none_of(measured, reads_again)) return;
  scan_plan upcoming;
  for (tensor const* input : next) upcoming.items.emplace_back().add_input(*input);
  read_ahead fetcher{upcoming, 8 << 20, runner.threads()};
  if (!next.empty()) fetcher.start();
  while (!pass.items.empty()) {
    pass.items.clear();
    for (tensor_statistics* const one : std::exchange(measured, {})) {
      measure* const wanted = one->next_pass();
      if (wanted == nullptr) continue;
      pass.add(*wanted);
      measured.push_back(one);
    }
    runner.scan(pass);
  }
}

}  // namespace

std::vector<statistics> measure_statistics(engine& runner, std::span<tensor const* const> tensors, bool with_bars,
                                           std::span<std::unique_ptr<measure> const> further) {
  std::uint64_t total_bytes = 0;
  for (tensor const* input : tensors)
    total_bytes += weights::stored_bytes(*input) * (!with_bars && suits_brackets(*input) ? 1 : passes_of(*input));
  runner.expect(total_bytes);

  std::vector<statistics> results;
  reserve_filled(results, tensors.size());
  results.resize(tensors.size());
  for (std::size_t done = 0; done < tensors.size();) {
    std::span<tensor const* const> const inputs = first_group_of(tensors.subspan(done), runner);
    std::vector<tensor_statistics> group;
    reserve_filled(group, inputs.size());
    for (tensor const* input : inputs) group.emplace_back(*input, results[done++], with_bars);
    measure_group(runner, group, first_group_of(tensors.subspan(done), runner),
                  further.empty() ? further : further.subspan(done - group.size(), group.size()));
  }
  return results;
}

}  // namespace gpudiff
