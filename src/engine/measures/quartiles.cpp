#include "engine/measures/quartiles.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "kernels/common/elements.hpp"

namespace gpudiff {
namespace {

using kernels::bin_count;
using kernels::digit_bits;
using kernels::table_bins;
using neighbours = std::array<double, kernels::max_prefixes>;

std::array<std::uint64_t, kernels::max_prefixes> ranks_of(std::uint64_t count) {
  std::array<std::uint64_t, kernels::max_prefixes> ranks{};
  for (std::uint32_t place = 0; place < ranks.size(); ++place) ranks[place] = kernels::quartile_rank(count, place);
  return ranks;
}

quartiles interpolate(neighbours const& values, std::uint64_t count) {
  quartiles result{};
  for (std::size_t q = 0; q < 3; ++q) {
    double const weight = static_cast<double>((count - 1) * (q + 1) % 4) / 4;
    double const low = values[2 * q];
    double const high = values[2 * q + 1];
    double const gap = high - low;
    double const between = weight < 0.5 ? low + gap * weight : high - gap * (1 - weight);
    result[q] = (kernels::is_finite(gap) ? between : low * (1 - weight) + high * weight) + 0.0;
  }
  return result;
}

bool has_sign(dtype type) { return traits_of(type).kind != dtype_kind::unsigned_integer && type != dtype::f8_e8m0; }

/// Visits `entries`, which ascend by bit pattern, in the order of their values, until `visit` returns true.
/// Those from `first_negative` on have the sign bit set. Negative floats descend as their patterns ascend.
template <typename Visit>
void in_value_order(dtype type, std::span<bin_count const> entries, std::size_t first_negative, Visit visit) {
  if (!has_sign(type)) first_negative = entries.size();
  bool const reversed = is_float(type);
  for (std::size_t i = first_negative; i < entries.size(); ++i) {
    if (visit(entries[reversed ? entries.size() - 1 - (i - first_negative) : i])) return;
  }
  for (std::size_t i = 0; i < first_negative; ++i) {
    if (visit(entries[i])) return;
  }
}

kernels::elements elements_of(dtype type, byte_view patterns) {
  return {reinterpret_cast<kernels::u8 const*>(patterns.data()), type, traits_of(type).block_bytes};
}

template <typename Pattern>
value_list list_values(dtype type, std::span<bin_count const> entries, Pattern pattern_of) {
  std::uint64_t const sign = std::uint64_t{1} << (8 * traits_of(type).block_bytes - 1);
  auto const negatives =
      std::ranges::partition_point(entries, [&](bin_count const& e) { return pattern_of(e) < sign; });
  value_list list;
  list.finite.resize(entries.size());
  value_count* next = list.finite.data();
  std::uint64_t finite_count = 0;
  in_value_order(type, entries, static_cast<std::size_t>(negatives - entries.begin()), [&](bin_count const& entry) {
    std::uint64_t const pattern = pattern_of(entry);
    // The commonest type is named, so that it is decoded without a call.
    double const number = type == dtype::bf16 ? kernels::bf16_value(pattern) : kernels::real_value(type, pattern);
    if (kernels::is_finite(number)) {
      *next++ = {number, entry.count};
      finite_count += entry.count;
    } else {
      (kernels::is_nan(number) ? list.nan : list.inf) += entry.count;
    }
    return false;
  });
  list.finite.resize(static_cast<std::size_t>(next - list.finite.data()));
  list.finite_count = finite_count;
  return list;
}

}  // namespace

value_list values_of_bins(dtype type, std::span<bin_count const> bins) {
  std::uint32_t const shift = std::max(digit_bits, 8 * traits_of(type).block_bytes) - digit_bits;
  return list_values(type, bins, [shift](bin_count const& b) { return std::uint64_t{b.bin} << shift; });
}

value_list values_of_sorted(dtype type, byte_view patterns) {
  kernels::elements const sorted = elements_of(type, patterns);
  std::vector<bin_count> places(patterns.size() / sorted.width);
  for (std::uint32_t i = 0; i < places.size(); ++i) places[i] = {i, 1};
  return list_values(type, places, [&](bin_count const& place) { return sorted.pattern(place.bin); });
}

quartiles quartiles_of_sorted(dtype type, byte_view patterns) {
  kernels::elements const sorted = elements_of(type, patterns);
  auto const count = static_cast<std::uint32_t>(patterns.size() / sorted.width);
  std::uint32_t first_negative = count;
  for (std::uint32_t low = 0; has_sign(type) && low < first_negative;) {
    std::uint32_t const middle = (low + first_negative) / 2;
    if (sorted.pattern(middle) >> (8 * sorted.width - 1) != 0) {
      first_negative = middle;
    } else {
      low = middle + 1;
    }
  }
  std::uint32_t const negatives = count - first_negative;
  auto const ranks = ranks_of(count);
  neighbours found{};
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    auto const rank = static_cast<std::uint32_t>(ranks[i]);
    found[i] = sorted.real(rank >= negatives ? rank - negatives
                           : is_float(type)  ? count - 1 - rank
                                             : first_negative + rank);
  }
  return interpolate(found, count);
}

quartiles quartiles_between(std::span<float const, kernels::max_prefixes> at_ranks, std::uint64_t count) {
  neighbours found{};
  std::ranges::copy(at_ranks, found.begin());
  return interpolate(found, count);
}

quartiles quartiles_of(value_list const& values) {
  auto const ranks = ranks_of(values.finite_count);
  neighbours found{};
  std::size_t position = 0;
  std::uint64_t before = 0;
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    while (ranks[i] < before) before -= values.finite[--position].count;  // Neighbouring quartiles can overlap.
    while (ranks[i] >= before + values.finite[position].count) before += values.finite[position++].count;
    found[i] = values.finite[position].value;
  }
  return interpolate(found, values.finite_count);
}

radix_select::radix_select(dtype type) : type_{type}, query_{.shift = 8 * traits_of(type).block_bytes - digit_bits} {}

void radix_select::narrow(std::span<bin_count const> bins, std::uint64_t finite) {
  if (query_.prefix_count == 0) {
    finite_ = finite;
    auto const ranks = ranks_of(finite);
    for (std::size_t i = 0; i < ranks.size(); ++i) targets_[i].rank = ranks[i];
  }
  for (target& wanted : targets_) narrow_target(wanted, bins);
  done_ = query_.shift == 0;
  if (done_) return;
  query_ = {.shift = query_.shift - digit_bits};
  for (target const& wanted : targets_) {
    std::uint64_t* const end = query_.prefixes + query_.prefix_count;
    if (std::find(query_.prefixes, end, wanted.prefix) == end) query_.prefixes[query_.prefix_count++] = wanted.prefix;
  }
}

void radix_select::narrow_target(target& wanted, std::span<bin_count const> bins) const {
  auto const count_below = [&](std::uint64_t bin) {
    return static_cast<std::size_t>(
        std::ranges::partition_point(bins, [&](bin_count const& b) { return b.bin < bin; }) - bins.begin());
  };
  bool const is_top_digit = query_.prefix_count == 0;
  std::size_t first_negative = count_below(table_bins / 2);
  if (!is_top_digit) {
    std::uint64_t const* const prefixes = query_.prefixes;
    auto const table =
        static_cast<std::uint64_t>(std::find(prefixes, prefixes + query_.prefix_count, wanted.prefix) - prefixes);
    std::size_t const first = count_below(table * table_bins);
    bins = bins.subspan(first, count_below((table + 1) * table_bins) - first);
    bool const is_negative =
        wanted.prefix << (query_.shift + digit_bits) >> (8 * traits_of(type_).block_bytes - 1) != 0;
    first_negative = is_negative ? 0 : bins.size();
  }
  bool found = false;
  in_value_order(type_, bins, first_negative, [&](bin_count const& bin) {
    std::uint64_t const digit = bin.bin % table_bins;
    // The whole exponent lies in the top digit, so NaN and infinity have bins of their own.
    if (is_top_digit && !kernels::is_finite(kernels::real_value(type_, digit << query_.shift))) return false;
    found = wanted.rank < bin.count;
    if (found) wanted.prefix = wanted.prefix << digit_bits | digit;
    if (!found) wanted.rank -= bin.count;
    return found;
  });
  if (!found) fail(errc::io, "its values changed between two passes; run again once the file is complete");
}

quartiles radix_select::result() const {
  neighbours values{};
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = kernels::real_value(type_, targets_[i].prefix);
  return interpolate(values, finite_);
}

}  // namespace gpudiff
