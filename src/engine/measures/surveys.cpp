#include "engine/measures/surveys.hpp"

#include <algorithm>

#include "engine/scan/fold.hpp"
#include "weights/values.hpp"

namespace gpudiff {
namespace {

using kernels::bin_count;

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
  scan_plan plan;
  for (cut_search const& search : searches) {
    std::uint32_t const top = search.pair.filter->threshold;
    plan.items.push_back({.inputs = {search.pair.base, search.pair.tuned},
                          .wanted = {.histogram = true, .of_difference = true},
                          .digits = is_first ? kernels::digit_query{.shift = kernels::digit_bits}
                                             : kernels::digit_query{.prefix_count = 2, .prefixes = {top, top | sign}}});
  }
  plan.deliver = [&](std::size_t i, scan_result const& found) {
    searches[i].narrow(found.bins, is_first ? sign : kernels::table_bins);
  };
  runner.scan(plan);
}

scan_item survey_of(surveyed_pair const& pair) {
  return {.inputs = {pair.base, pair.tuned}, .wanted = {.survey = true}, .filter = *pair.filter};
}

}  // namespace

std::vector<kernels::survey_partial> survey_pairs(engine& runner, std::span<surveyed_pair const> pairs) {
  std::vector<kernels::survey_partial> sums(pairs.size());
  scan_plan plan;
  for (surveyed_pair const& pair : pairs) plan.items.push_back(survey_of(pair));
  plan.deliver = [&](std::size_t i, scan_result const& found) { sums[i] = found.survey; };
  runner.scan(plan);
  return sums;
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
  scan_plan plan;
  for (cut_search const& search : searches) plan.items.push_back(survey_of(search.pair));
  plan.deliver = [&](std::size_t i, scan_result const& found) {
    searches[i].pair.filter->ties_end = end_of_ties(runner, searches[i], found.ties);
  };
  runner.scan(plan);
}

}  // namespace gpudiff
