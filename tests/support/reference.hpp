#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <random>
#include <string>
#include <vector>

#include "core/dtype.hpp"

// Slow, plain definitions that share no code with the product: floats by ldexp and search, sums in long double.
namespace gpudiff::reference {

constexpr double nan = std::numeric_limits<double>::quiet_NaN();
constexpr double inf = std::numeric_limits<double>::infinity();

struct float_format {
  int exponent_bits, mantissa_bits, bias;
  bool has_infinity;
  bool has_negative_zero;

  [[nodiscard]] std::uint32_t sign() const { return 1U << (exponent_bits + mantissa_bits); }
  [[nodiscard]] std::uint32_t largest() const {
    return has_infinity ? sign() - (1U << mantissa_bits) - 1 : sign() - (has_negative_zero ? 2 : 1);
  }

  /// As if the exponent had no upper limit.
  [[nodiscard]] double size_of(std::uint32_t code) const {
    int const exponent = static_cast<int>(code >> mantissa_bits);
    double const fraction = std::ldexp(code % (1U << mantissa_bits), -mantissa_bits);
    return exponent == 0 ? std::ldexp(fraction, 1 - bias) : std::ldexp(1 + fraction, exponent - bias);
  }

  [[nodiscard]] double decode(std::uint32_t code) const {
    std::uint32_t const size = code % sign();
    if (code == sign() && !has_negative_zero) return nan;
    double const result = size <= largest() ? size_of(size) : has_infinity && size == largest() + 1 ? inf : nan;
    return code >= sign() ? -result : result;
  }

  /// The nearest code, ties to even; `largest() + 1` for anything that does not fit.
  [[nodiscard]] std::uint32_t nearest(double size) const {
    std::uint32_t low = 0;
    std::uint32_t high = largest() + 1;
    if (size >= size_of(high)) return high;
    while (high - low > 1) (size_of((low + high) / 2) <= size ? low : high) = (low + high) / 2;
    double const middle = (size_of(low) + size_of(high)) / 2;
    return size < middle || (size == middle && low % 2 == 0) ? low : high;
  }

  /// As torch converts, with the NaN that it makes on a CPU.
  [[nodiscard]] std::uint32_t encode(float x) const {
    if (std::isnan(x))
      return !has_negative_zero ? sign() : mantissa_bits > 3 ? largest() + 1 + (1U << (mantissa_bits - 1)) : sign() - 1;
    std::uint32_t code = nearest(std::abs(x));
    if (!has_negative_zero && (code == 0 || code > largest())) return code;
    if (!has_infinity) code = std::min(code, largest());
    return code + (std::signbit(x) ? sign() : 0);
  }
};

inline float_format format_of(dtype type) {
  switch (type) {
    case dtype::f16: return {5, 10, 15, true, true};
    case dtype::bf16: return {8, 7, 127, true, true};
    case dtype::f8_e5m2: return {5, 2, 15, true, true};
    case dtype::f8_e4m3: return {4, 3, 7, false, true};
    case dtype::f8_e4m3fnuz: return {4, 3, 8, false, false};
    default: return {5, 2, 16, false, false};
  }
}

template <typename T>
std::string raw_bytes(std::vector<T> const& items) {
  return items.empty() ? std::string{}
                       : std::string{reinterpret_cast<char const*>(items.data()), items.size() * sizeof(T)};
}

inline std::string encode(dtype type, std::vector<double> const& values) {
  if (type == dtype::f64) return raw_bytes(values);
  if (type == dtype::f32) return raw_bytes(std::vector<float>(values.begin(), values.end()));
  std::string bytes;
  for (double const x : values) {
    std::int64_t const code =
        is_float(type) ? format_of(type).encode(static_cast<float>(x)) : static_cast<std::int64_t>(x);
    bytes.append(reinterpret_cast<char const*>(&code), traits_of(type).block_bytes);
  }
  return bytes;
}

inline std::vector<std::uint64_t> patterns_of(dtype type, std::string const& bytes) {
  std::size_t const width = traits_of(type).block_bytes;
  std::vector<std::uint64_t> patterns(bytes.size() / width);
  for (std::size_t i = 0; i < patterns.size(); ++i) std::memcpy(&patterns[i], &bytes[i * width], width);
  return patterns;
}

inline std::vector<double> decode(dtype type, std::string const& bytes) {
  int const unused_bits = 64 - 8 * static_cast<int>(traits_of(type).block_bytes);
  std::vector<double> values;
  for (std::uint64_t const pattern : patterns_of(type, bytes)) {
    auto const low = static_cast<std::uint32_t>(pattern);
    if (type == dtype::f64 || type == dtype::f32) {
      values.push_back(type == dtype::f64 ? std::bit_cast<double>(pattern) : std::bit_cast<float>(low));
    } else if (is_float(type)) {
      values.push_back(format_of(type).decode(low));
    } else if (traits_of(type).kind == dtype_kind::signed_integer) {
      values.push_back(static_cast<double>(static_cast<std::int64_t>(pattern << unused_bits) >> unused_bits));
    } else {
      values.push_back(static_cast<double>(pattern));
    }
  }
  return values;
}

inline std::vector<double> bell(std::size_t count, unsigned seed, double mean = 0, double spread = 0.02) {
  std::mt19937_64 random{seed};
  std::normal_distribution<double> normal{mean, spread};
  std::vector<double> values(count);
  for (double& x : values) x = normal(random);
  return values;
}

/// Values that suit the type: weights for a float, else whole numbers that fit 8 bits.
inline std::string sample(dtype type, std::size_t count, unsigned seed) {
  if (is_float(type)) return encode(type, bell(count, seed, 0.01, 0.5));
  std::vector<double> values = bell(count, seed, traits_of(type).kind == dtype_kind::signed_integer ? 0 : 100, 15);
  for (double& x : values) x = std::round(x);
  return encode(type, values);
}

struct summary {
  std::uint64_t nan = 0, inf = 0, zeros = 0;
  std::vector<double> sorted;
  double mean = 0, variance = 0, std_dev = 0, skewness = 0, kurtosis = 0;

  explicit summary(std::vector<double> const& values) {
    for (double const x : values) {
      if (std::isfinite(x)) {
        sorted.push_back(x);
      } else {
        ++(std::isnan(x) ? nan : inf);
      }
      zeros += x == 0 ? 1 : 0;
    }
    std::sort(sorted.begin(), sorted.end());
    auto const moment = [&](long double centre, int power) {
      long double sum = 0;
      for (double const x : sorted) {
        long double term = 1;
        for (int k = 0; k < power; ++k) term *= x - centre;
        sum += term;
      }
      return sum / static_cast<long double>(sorted.size());
    };
    long double const rough = moment(0, 1);
    long double const centre = rough + moment(rough, 1);
    long double const second = moment(centre, 2);
    mean = static_cast<double>(centre);
    variance = static_cast<double>(second);
    std_dev = static_cast<double>(std::sqrt(second));
    skewness = static_cast<double>(moment(centre, 3) / std::pow(second, 1.5L));
    kurtosis = static_cast<double>(moment(centre, 4) / second / second - 3);
  }

  [[nodiscard]] double quantile(double share) const {
    double const position = share * static_cast<double>(sorted.size() - 1);
    double const low = sorted[static_cast<std::size_t>(std::floor(position))];
    double const high = sorted[static_cast<std::size_t>(std::ceil(position))];
    return low + (high - low) * (position - std::floor(position));
  }
};

struct distance {
  std::uint64_t changed = 0, non_finite = 0;
  double max_abs = 0;
  long double sum_abs = 0, dd = 0, aa = 0, bb = 0, ab = 0;

  distance(std::vector<double> const& a, std::vector<double> const& b, double atol = 0, double rtol = 0) {
    for (std::size_t i = 0; i < a.size(); ++i) {
      if (!std::isfinite(a[i]) || !std::isfinite(b[i])) {
        ++non_finite;
        changed += a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i])) ? 0 : 1;
        continue;
      }
      double const d = std::abs(b[i] - a[i]);
      changed += d > atol + rtol * std::abs(a[i]) ? 1 : 0;
      max_abs = std::max(max_abs, d);
      sum_abs += d;
      dd += static_cast<long double>(d) * d;
      aa += static_cast<long double>(a[i]) * a[i];
      bb += static_cast<long double>(b[i]) * b[i];
      ab += static_cast<long double>(a[i]) * b[i];
    }
  }
};

}  // namespace gpudiff::reference

/// Within 1e-9, relative.
#define EXPECT_CLOSE(found, expected) \
  EXPECT_NEAR(static_cast<double>(found), static_cast<double>(expected), 1e-9 * std::abs(static_cast<double>(expected)))
