#include "audit/sketcher.hpp"

#include <algorithm>
#include <cmath>

#include "weights/values.hpp"

namespace gpudiff::audit {
namespace {

constexpr std::size_t sketch_buckets = 256;
constexpr std::uint64_t sketch_samples = 16384;
constexpr std::uint64_t least_samples_of_a_matrix = 8;
/// A mask's huge values would swallow the rest of their bucket.
constexpr double largest_sketched_value = 1e6;

/// SplitMix64's finaliser.
std::uint64_t scrambled(std::uint64_t x) {
  x = (x ^ (x >> 30U)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27U)) * 0x94d049bb133111eb;
  return x ^ (x >> 31U);
}

}  // namespace

sketcher::sample::sample(tensor const& input, std::uint64_t ordinal, std::uint64_t size)
    : measure{input},
      seed_{scrambled(ordinal + 1)},
      values_(std::min(size, input.count())),
      stride_{input.count() / values_.size()} {}

void sketcher::sample::take(finished_tile const& tile, tile_result& /*result*/) {
  std::uint64_t const first = tile.first_element;
  for (std::uint64_t i = first / stride_; i < values_.size() && i * stride_ < first + tile.count; ++i) {
    std::uint64_t const position = i * stride_ + scrambled(seed_ + 2 * i) % stride_;
    if (position >= first && position < first + tile.count)
      values_[i] = value_in_tile(inputs()[0]->type, tile.inputs[0], static_cast<std::uint32_t>(position - first));
  }
}

void sketcher::sample::add_to(std::vector<double>& sketch) const {
  for (std::uint64_t i = 0; i < values_.size(); ++i) {
    std::uint64_t const hash = scrambled(seed_ + 2 * i + 1);
    if (std::abs(values_[i]) <= largest_sketched_value)
      sketch[(hash >> 1U) % sketch.size()] += (hash & 1U) != 0 ? values_[i] : -values_[i];
  }
}

sketcher::sketcher(std::span<tensor const* const> tensors, std::vector<std::size_t> positions)
    : positions_{std::move(positions)} {
  samples_.reserve(positions_.size());
  for (std::size_t const position : positions_) {
    samples_.emplace_back(*tensors[position], samples_.size(),
                          std::max<std::uint64_t>(least_samples_of_a_matrix, sketch_samples / positions_.size()));
  }
}

sketcher::sample* sketcher::sample_of(std::size_t position) {
  auto const found = std::lower_bound(positions_.begin(), positions_.end(), position);
  if (found == positions_.end() || *found != position) return nullptr;
  return &samples_[static_cast<std::size_t>(found - positions_.begin())];
}

std::vector<double> sketcher::finish() const {
  std::vector<double> sketch(samples_.empty() ? 0 : sketch_buckets);
  for (sample const& taken : samples_) taken.add_to(sketch);
  return sketch;
}

}  // namespace gpudiff::audit
