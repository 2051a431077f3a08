#include "engine/measures/bracketed.hpp"

#include <algorithm>
#include <cmath>

#include "core/ranges.hpp"
#include "kernels/common/brackets.hpp"
#include "kernels/cpu/vector_kernels.hpp"
#include "weights/values.hpp"

namespace gpudiff {
namespace {

/// Whole blocks of every type.
constexpr std::uint64_t run_values = 256;

/// The coarse keys of some of a tensor's values.
using key_run = std::array<std::int16_t, run_values>;
using key_sample = std::vector<key_run>;

/// Scattered runs. Empty if it meets a value that is not finite.
key_sample sample_of(tensor const& input) {
  std::uint64_t const places = input.count() / run_values;
  key_sample sample(std::clamp<std::uint64_t>(places / 256, 32, 1024));
  std::array<float, run_values> values{};
  for (std::uint64_t run = 0; run < sample.size(); ++run) {
    // At uneven steps, so that the runs do not all start in one column.
    std::uint64_t const place = run * places / sample.size() + (run * 0x9E3779B1 >> 8U) % (places / sample.size());
    value_reader{input, place * run_values, run_values}.read(values);
    if (!std::ranges::all_of(values, [](float x) { return std::isfinite(x); })) return {};
    std::ranges::transform(values, sample[run].begin(), [](float x) { return kernels::coarse_key(x); });
  }
  return sample;
}

/// At even steps. There must be a value.
key_sample sample_of(std::span<float const> values) {
  constexpr std::size_t size = 16 * run_values;
  key_sample sample(size / run_values);
  for (std::size_t i = 0; i < size; ++i)
    sample[i / run_values][i % run_values] = kernels::coarse_key(values[i * values.size() / size]);
  return sample;
}

double share_below(std::span<key_run const> runs, std::int16_t limit) {
  std::size_t total = 0;
  for (key_run const& run : runs) {
    std::uint16_t count = 0;  // As narrow as a key, so that the loop is vectorised well.
#pragma GCC unroll 8
    for (std::int16_t const key : run) count = static_cast<std::uint16_t>(count + (key < limit ? 1 : 0));
    total += count;
  }
  return static_cast<double>(total) / static_cast<double>(runs.size() * run_values);
}

/// The largest key from `low` to before `end` that has no more than this share below it. Counting beats sorting.
std::int16_t key_at(key_sample const& sample, double share, int low = INT16_MIN, int end = INT16_MAX) {
  while (end - low > 1) {
    auto const middle = static_cast<std::int16_t>(low + (end - low) / 2);
    (share_below(sample, middle) <= share ? low : end) = middle;
  }
  return static_cast<std::int16_t>(low);
}

/// Cuts a range down to the keys within `margin` of a share of the sample.
void narrow(kernels::bracket_set& ranges, std::size_t q, key_sample const& sample, double share, double margin) {
  ranges.low[q] = key_at(sample, share - margin, ranges.low[q], ranges.end[q]);
  ranges.end[q] = static_cast<std::int16_t>(key_at(sample, share + margin, ranges.low[q], ranges.end[q]) + 1);
}

/// Of the share of values below a quartile. Rows differ in size, so it is taken between runs.
double standard_error(key_sample const& sample, std::int16_t quartile) {
  double sum = 0;
  double squares = 0;
  for (key_run const& run : sample) {
    double const share = share_below({&run, 1}, quartile);
    sum += share;
    squares += share * share;
  }
  auto const runs = static_cast<double>(sample.size());
  double const variance = (squares - sum * sum / runs) / (runs - 1);
  return std::sqrt(std::max(variance, 0.1875 / run_values) / runs);  // No less than independent values have.
}

struct sifted_values {
  /// How many were below each range.
  std::array<std::uint64_t, 3> below{};
  std::vector<float> inside{};
};

sifted_values sift(std::span<float const> values, kernels::bracket_set const& ranges) {
  constexpr std::uint32_t piece = 4096;
  std::array<float, piece + kernels::bracket_slack> kept{};
  sifted_values found;
  found.inside.reserve(values.size() / 2);
  for (std::size_t first = 0; first < values.size(); first += piece) {
    kernels::brackets_partial const counts = kernels::best_vector_kernels().keep_bracketed(
        {reinterpret_cast<kernels::u8 const*>(&values[first]), dtype::f32, sizeof(float)},
        static_cast<std::uint32_t>(std::min<std::size_t>(piece, values.size() - first)), ranges, kept.data(), piece);
    append(found.inside, std::span{kept}.first(counts.kept));
    for (std::size_t q = 0; q < 3; ++q) found.below[q] += counts.below[q];
  }
  return found;
}

}  // namespace

bool suits_brackets(tensor const& input) {
  constexpr std::uint64_t least_count = 1 << 17;
  if (kernels::pattern_type(input.type) != dtype::f32 || input.count() < least_count) return false;
  source const& bytes = *input.where.data;
  if (bytes.plain_file() != nullptr) return !bytes.plain_file()->is_distant();
  std::vector<file_range> files;
  input.where.extents(0, 1, files);
  return files.empty() && bytes.pattern() == access::random && bytes.resident() == nullptr;
}

bool is_in_page_cache(tensor const& input) {
  input_file const* const file = input.where.data->plain_file();
  return file == nullptr ||
         std::ranges::all_of(std::array{std::uint64_t{0}, input.bytes() / 2, input.bytes() - 1},
                             [&](std::uint64_t offset) { return file->is_cached(input.where.offset + offset); });
}

std::unique_ptr<bracket_measure> bracket_measure::from_sample(tensor const& input) {
  // About one tensor in 200 then needs further reads.
  constexpr double width_in_errors = 3.5;
  constexpr double largest_share = 0.22;
  constexpr double most_kept = 4 << 20;
  key_sample const sample = sample_of(input);
  if (sample.empty()) return nullptr;
  kernels::bracket_set ranges{{INT16_MIN, INT16_MIN, INT16_MIN}, {INT16_MAX, INT16_MAX, INT16_MAX}};
  double share = 0;
  for (std::size_t q = 0; q < 3; ++q) {
    double const middle = static_cast<double>(q + 1) / 4;
    narrow(ranges, q, sample, middle, width_in_errors * standard_error(sample, key_at(sample, middle)));
    share += share_below(sample, ranges.end[q]) - share_below(sample, ranges.low[q]);
  }
  double const room = 1.5 * share * static_cast<double>(input.count());
  if (share > largest_share || room > most_kept) return nullptr;
  return std::make_unique<bracket_measure>(input, ranges, static_cast<std::size_t>(room));
}

void bracket_measure::take(finished_tile const& tile, tile_result& result) {
  kernels::brackets_partial const& counts = result.partial.brackets;
  std::lock_guard const lock{mutex_};
  is_full_ = is_full_ || counts.kept > kernels::bracket_room(tile.count) || kept_.size() + counts.kept > room_;
  if (is_full_) return;
  kept_.reserve(room_);
  append(kept_, std::span{reinterpret_cast<float const*>(tile.output.data()), counts.kept});
  for (std::size_t q = 0; q < 3; ++q) below_[q] += counts.below[q];
}

// A sample of what was kept narrows the ranges again, so that few values are left to select from.
std::optional<quartiles> bracket_measure::result() const {
  if (is_full_ || kept_.empty()) return std::nullopt;
  kernels::bracket_set empty = ranges_;
  std::ranges::copy(empty.low, std::begin(empty.end));
  std::array<std::uint64_t, 3> const kept_below = sift(kept_, empty).below;
  key_sample const sample = sample_of(kept_);
  // Two and a half standard errors. A miss costs little here.
  double const margin = 2.5 * std::sqrt(0.25 / static_cast<double>(sample.size() * run_values));
  kernels::bracket_set likely = ranges_;
  for (std::uint32_t q = 0; q < 3; ++q) {
    double const rank = static_cast<double>(rank_at(2 * q) + kept_below[q]) - static_cast<double>(below_[q]);
    narrow(likely, q, sample, rank / static_cast<double>(kept_.size()), margin);
  }
  std::optional<quartiles> const found = quartiles_within(likely, kept_below);
  return found ? found : quartiles_within(ranges_, kept_below);
}

std::optional<quartiles> bracket_measure::quartiles_within(kernels::bracket_set const& ranges,
                                                           std::array<std::uint64_t, 3> const& kept_below) const {
  sifted_values const near = sift(kept_, ranges);
  std::array<float, kernels::max_prefixes> found{};
  for (std::uint32_t q = 0; q < 3; ++q) {
    std::vector<float> inside = sift(near.inside, {{ranges.low[q]}, {ranges.end[q]}}).inside;
    std::uint64_t const below = below_[q] + near.below[q] - kept_below[q];
    std::uint64_t const rank = rank_at(2 * q);
    std::uint64_t const next = rank_at(2 * q + 1);
    if (rank < below || next - below >= inside.size()) return std::nullopt;
    std::array<float, 2> const two = kernels::best_vector_kernels().select_neighbours(inside, rank - below);
    found[std::size_t{2} * q] = two[0];
    found[std::size_t{2} * q + 1] = two[next - rank];
  }
  return quartiles_between(found, inputs()[0]->count());
}

}  // namespace gpudiff
