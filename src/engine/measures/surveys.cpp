#include "engine/measures/surveys.hpp"

#include <algorithm>
#include <deque>
#include <utility>

#include "core/ranges.hpp"
#include "engine/measures/histogram.hpp"
#include "weights/values.hpp"

namespace gpudiff {
namespace {

using kernels::bin_count;

/// The sums of a pair that its filter calls for; if that goes by magnitude, each tile's ties at the cut.
class survey_measure final : public measure {
 public:
  explicit survey_measure(surveyed_pair const& pair) : measure{*pair.base, pair.tuned}, filter_{*pair.filter} {}

  [[nodiscard]] tile_request request() const override {
    return {.kernel = kernels::segment{.kind = kernels::kernel::survey}, .varies = true};
  }
  void adapt(kernels::segment& work, kernels::batch& /*batch*/,
             std::span<kernels::operand const> /*operands*/) const override {
    work.filter = filter_.of_tile(work.first_element / kernels::tile_elements);
  }
  void fold(tile_result const& tile) override {
    if (filter_.kind == kernels::thinning::by_magnitude) return ties.push_back(tile.partial.ties);
    for (std::size_t k = 0; k < 3; ++k) found.sums[k] += tile.partial.survey.sums[k];
  }

  kernels::survey_partial found{};
  std::vector<kernels::ties_partial> ties;

 private:
  tensor_filter filter_;
};

/// The search for the smallest magnitude that is kept.
struct cut_search {
  surveyed_pair pair;
  /// Of the magnitudes that start with the digits found so far: how many are kept, and how many there are.
  std::uint64_t wanted;
  std::uint64_t candidates = 0;

  /// Takes the next digit from a histogram whose bins from `negative` on are those of the negative differences.
  void narrow(std::span<bin_count const> bins, std::uint32_t negative) {
    std::vector<bin_count> magnitudes;
    std::vector<bin_count> mirrored;
    for (bin_count const& one : bins)
      (one.bin < negative ? magnitudes : mirrored).push_back({one.bin % negative, one.count});
    merge_bins(magnitudes, mirrored);
    for (auto next = magnitudes.rbegin(); next != magnitudes.rend(); wanted -= next++->count) {
      if (next->count < wanted) continue;
      pair.filter->threshold = pair.filter->threshold << kernels::digit_bits | next->bin;
      candidates = next->count;
      return;
    }
  }

  /// Zeros add nothing, kept or not.
  [[nodiscard]] bool splits_ties() const { return wanted < candidates && pair.filter->threshold != 0; }
};

/// The position after the last tie that is kept. Only the span that it lies in is read.
std::uint64_t end_of_ties(engine& runner, cut_search const& search, std::span<kernels::ties_partial const> tiles) {
  constexpr std::size_t spans = kernels::tile_elements / kernels::tie_span;
  std::uint64_t left = search.wanted;
  std::size_t span = 0;
  for (; span < tiles.size() * spans && tiles[span / spans].counts[span % spans] < left; ++span)
    left -= tiles[span / spans].counts[span % spans];
  std::uint64_t const first = span * kernels::tie_span;
  if (first >= search.pair.base->count()) return first;  // A file has changed, which the job will find.
  std::vector<double> const a = read_values<double>(*search.pair.base, kernels::tie_span, first);
  std::vector<double> const b = read_values<double>(*search.pair.tuned, kernels::tie_span, first);
  runner.count_host_read(bytes_of(search.pair.base->type, a.size()) + bytes_of(search.pair.tuned->type, b.size()));
  std::size_t end = 0;
  for (; end < a.size() && left != 0; ++end)
    left -=
        kernels::magnitude_bits(kernels::single_difference(a[end], b[end])) == search.pair.filter->threshold ? 1 : 0;
  return first + end;
}

void find_next_digit(engine& runner, std::span<cut_search> searches, bool is_first) {
  constexpr std::uint32_t sign = kernels::table_bins / 2;
  std::deque<histogram_measure> counts;
  for (cut_search const& search : searches) {
    std::uint32_t const top = search.pair.filter->threshold;
    counts.emplace_back(*search.pair.base,
                        is_first ? kernels::digit_query{.shift = kernels::digit_bits}
                                 : kernels::digit_query{.prefix_count = 2, .prefixes = {top, top | sign}},
                        search.pair.tuned);
  }
  scan_plan plan = plan_of(counts);
  plan.on_finished = [&](std::size_t i) {
    searches[i].narrow(std::exchange(counts[i].found, {}), is_first ? sign : kernels::table_bins);
  };
  runner.scan(plan);
}

}  // namespace

std::vector<kernels::survey_partial> survey_pairs(engine& runner, std::span<surveyed_pair const> pairs) {
  std::vector<survey_measure> surveys(pairs.begin(), pairs.end());
  runner.scan(plan_of(surveys));
  return vector_from(surveys, &survey_measure::found);
}

void keep_largest(engine& runner, std::span<surveyed_pair const> pairs, double density) {
  std::vector<cut_search> searches;
  for (surveyed_pair const& pair : pairs) {
    *pair.filter = {.kind = kernels::thinning::by_magnitude};
    auto const share = static_cast<std::uint64_t>(density * static_cast<double>(pair.base->count()));
    searches.push_back({pair, std::max<std::uint64_t>(share, 1)});
  }
  find_next_digit(runner, searches, true);
  find_next_digit(runner, searches, false);
  std::erase_if(searches, [](cut_search const& search) { return !search.splits_ties(); });
  std::deque<survey_measure> surveys;
  for (cut_search const& search : searches) surveys.emplace_back(search.pair);
  scan_plan plan = plan_of(surveys);
  plan.on_finished = [&](std::size_t i) {
    searches[i].pair.filter->ties_end = end_of_ties(runner, searches[i], std::exchange(surveys[i].ties, {}));
  };
  runner.scan(plan);
}

}  // namespace gpudiff
