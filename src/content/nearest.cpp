#include "content/nearest.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <deque>
#include <random>

namespace gpudiff::content {
namespace {

using sketch_list = std::span<sketch const* const>;

double unlikeness_of(sketch const& a, sketch const& b) {
  return std::sqrt(squared_distance(a, b) / (a.spread + b.spread));
}

struct nearest_two {
  std::size_t place = SIZE_MAX;
  bool is_transposed = false;
  double first = HUGE_VAL, second = HUGE_VAL;

  void offer(std::size_t other, bool turned, double unlikeness) {
    // A symmetric matrix is not its own rival.
    if (other != place) second = std::min(second, std::max(first, unlikeness));
    if (!(unlikeness < (other == place && turned ? 0.9 * first : first))) return;
    place = other;
    is_transposed = turned;
    first = unlikeness;
  }
};

/// Calls `compare` for the pairs that lie on the same side of the mean in all of some buckets, for several choices of
/// those.
template <typename Compare>
void for_each_likely_pair(sketch_list a, sketch_list b, Compare const& compare) {
  constexpr int tables = 24;
  constexpr std::ptrdiff_t most_alike = 8;
  std::vector<double> mean(a[0]->sums.size());
  for (sketch const* one : a) std::ranges::transform(mean, one->sums, mean.begin(), std::plus{});
  // A small tensor leaves some buckets empty.
  std::vector<std::size_t> buckets;
  for (std::size_t i = 0; i < mean.size(); ++i) {
    if (mean[i] != 0) buckets.push_back(i);
    mean[i] /= static_cast<double>(a.size());
  }
  std::size_t const bits = std::min<std::size_t>(std::bit_width(b.size()) + 2, buckets.size());
  std::minstd_rand random{1};  // NOLINT(cert-*): equal inputs must give equal pairs.
  for (int table = 0; table < tables; ++table) {
    for (std::size_t i = 0; i < bits; ++i) std::swap(buckets[i], buckets[i + random() % (buckets.size() - i)]);
    auto const signs_of = [&](sketch const& one) {
      std::uint64_t signs = 0;
      for (std::size_t const bucket : std::span{buckets}.first(bits))
        signs = 2 * signs + (one.sums[bucket] > mean[bucket] ? 1 : 0);
      return signs;
    };
    std::vector<std::pair<std::uint64_t, std::size_t>> sorted;
    for (std::size_t j = 0; j < b.size(); ++j) sorted.emplace_back(signs_of(*b[j]), j);
    std::ranges::sort(sorted);
    for (std::size_t i = 0; i < a.size(); ++i) {
      std::uint64_t const signs = signs_of(*a[i]);
      auto const first = std::ranges::lower_bound(sorted, std::pair{signs, std::size_t{0}});
      for (auto at = first; at != sorted.end() && at->first == signs && at - first < most_alike; ++at)
        compare(i, at->second);
    }
  }
}

}  // namespace

std::vector<proposal> nearest_pairs(sketch_list a, sketch_list b, bool is_square) {
  constexpr std::size_t most_compared_with_each = 512;
  std::deque<sketch> turned;
  std::vector<sketch const*> either_way{b.begin(), b.end()};
  for (sketch const* one : is_square ? b : sketch_list{}) {
    turned.emplace_back(*one).transpose();
    either_way.push_back(&turned.back());
  }
  std::vector<nearest_two> of_a(a.size());
  std::vector<nearest_two> of_b(b.size());
  auto const compare = [&](std::size_t i, std::size_t j) {
    bool const is_turned = j >= b.size();
    if (of_a[i].place == j % b.size() && of_a[i].is_transposed == is_turned) return;
    double const unlikeness = unlikeness_of(*a[i], *either_way[j]);
    of_a[i].offer(j % b.size(), is_turned, unlikeness);
    of_b[j % b.size()].offer(i, is_turned, unlikeness);
  };
  if (std::min(a.size(), either_way.size()) > most_compared_with_each) for_each_likely_pair(a, either_way, compare);
  // All of them if they are few, and else the few that the signs have missed.
  auto const still_far = [](std::vector<nearest_two> const& side, std::size_t count) {
    std::vector<std::size_t> places;
    for (std::size_t i = 0; i < count; ++i) {
      if (nearest_two const& own = side[i % side.size()]; !(own.first < 0.3 && own.second > 2 * own.first))
        places.push_back(i);
    }
    return places;
  };
  std::vector<std::size_t> const rest_of_a = still_far(of_a, a.size());
  std::vector<std::size_t> const rest_of_b = still_far(of_b, either_way.size());
  if (std::min(rest_of_a.size(), rest_of_b.size()) <= most_compared_with_each) {
    for (std::size_t const i : rest_of_a) {
      for (std::size_t const j : rest_of_b) compare(i, j);
    }
  }
  std::vector<proposal> found;
  for (std::size_t i = 0; i < a.size(); ++i) {
    nearest_two const& own = of_a[i];
    if (own.place != SIZE_MAX && of_b[own.place].place == i)
      found.push_back({i, own.place, own.is_transposed, own.first, std::min(own.second, of_b[own.place].second)});
  }
  return found;
}

}  // namespace gpudiff::content
