#include "ops/diff/local_error.hpp"

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "kernels/common/elements.hpp"
#include "kernels/cpu/scalar_kernels.hpp"
#include "ops/diff/precision.hpp"

namespace gpudiff {
namespace {

constexpr std::uint32_t run_values = 32;

/// A tensor's values, from front to back.
class decoding_reader {
 public:
  explicit decoding_reader(tensor const& entry) : entry_{entry}, input_{entry.where.open(0, entry.bytes())} {}

  /// `count` must be whole blocks. Valid until the next call.
  std::span<float const> next(std::uint32_t count) {
    dtype_traits const& traits = traits_of(entry_.type);
    stored_.resize(bytes_of(entry_.type, count));
    with_context(formatted("{}: tensor '{}'", entry_.where.data->origin(), entry_.name),
                 [&] { input_->read(writable_bytes_in(stored_)); });
    values_.resize(count);
    auto const* const bytes = reinterpret_cast<kernels::u8 const*>(stored_.data());
    if (is_quantized(entry_.type)) {
      kernels::scalar_widen(kernels::make_operand(entry_.type, 0), bytes, count, values_.data());
    } else {
      kernels::elements const stored{bytes, entry_.type, traits.block_bytes};
      for (std::uint32_t i = 0; i < count; ++i) values_[i] = static_cast<float>(stored.real(i));
    }
    return values_;
  }

 private:
  tensor const& entry_;
  std::unique_ptr<reader> input_;
  std::string stored_;
  std::vector<float> values_;
};

struct run_sums {
  double count = 0, dd = 0, aa = 0, bb = 0;
  float largest_a = 0, largest_b = 0;
};

run_sums sums_of_run(std::span<float const> a, std::span<float const> b) {
  run_sums run{.count = static_cast<double>(a.size())};
  for (std::size_t i = 0; i < a.size(); ++i) {
    double const x = a[i];
    double const y = b[i];
    if (!std::isfinite(x + y)) continue;
    run.dd += (y - x) * (y - x);
    run.aa += x * x;
    run.bb += y * y;
    run.largest_a = std::max(run.largest_a, std::abs(a[i]));
    run.largest_b = std::max(run.largest_b, std::abs(b[i]));
  }
  return run;
}

/// Of the side where it is smaller, so that damage does not excuse itself.
double largest_in(std::span<run_sums const> runs) {
  float a = 0;
  float b = 0;
  for (run_sums const& run : runs) {
    a = std::max(a, run.largest_a);
    b = std::max(b, run.largest_b);
  }
  return std::min(a, b);
}

/// The largest of 32 bell-shaped values is about 2.3 times their RMS, so their usual error is 0.43 x `usual` x that.
class error_judge {
 public:
  error_judge(compared_pair const& entry, bool is_weighted)
      : types_{precision_of(entry.pair)},
        is_packed_{entry.pair.a->is_packed() || entry.pair.b->is_packed()},
        may_give_up_runs_{is_weighted || types_.usual >= 0.15},
        block_runs_{std::max({run_values, traits_of(entry.pair.a->type).block_values,
                              traits_of(entry.pair.b->type).block_values}) /
                    run_values},
        // A packed weight's scale may serve a row or all of it, and its small values then have the error of the rest.
        always_allowed_{types_.underflow + (is_packed_ ? 3 * entry.found.rmse() : 0)},
        lost_fraction_{is_packed_ ? 0.8 : std::min(0.8, 16 * types_.usual)} {}

  /// Returns the place of the first run of values that is lost.
  std::optional<std::size_t> add_row(std::span<float const> a, std::span<float const> b) {
    runs_.clear();
    for (std::size_t at = 0; at < a.size(); at += run_values) {
      std::size_t const count = std::min<std::size_t>(run_values, a.size() - at);
      runs_.push_back(sums_of_run(a.subspan(at, count), b.subspan(at, count)));
    }
    double const largest_in_row = largest_in(runs_);
    run_sums row{.count = static_cast<double>(a.size())};
    double mean_square_of_largest = 0;
    for (std::size_t i = 0; i < runs_.size(); ++i) {
      run_sums const& run = runs_[i];
      double const largest = largest_in(neighbours_of(i));
      if ((!may_give_up_runs_ || largest == 0) && is_lost(run, largest)) return i * run_values;
      double const allowed = types_.underflow + 0.7 * types_.usual * (is_packed_ ? largest_in_row : largest);
      allowed_dd_ += run.count * allowed * allowed;
      row.dd += run.dd;
      row.aa += run.aa;
      row.bb += run.bb;
      mean_square_of_largest += largest * largest * run.count / row.count;
    }
    return is_lost(row, std::sqrt(mean_square_of_largest)) ? std::optional<std::size_t>{0} : std::nullopt;
  }

  /// The L2 distance that the rows so far may have.
  [[nodiscard]] double allowed_distance() const { return std::sqrt(allowed_dd_); }

 private:
  [[nodiscard]] bool is_lost(run_sums const& run, double largest) const {
    return std::sqrt(run.dd / run.count) > always_allowed_ + 1.5 * types_.usual * largest &&
           run.dd > lost_fraction_ * lost_fraction_ * std::min(run.aa, run.bb);
  }

  /// A run's block; for a packed weight, whose groups are not known here, 128 values either way.
  [[nodiscard]] std::span<run_sums const> neighbours_of(std::size_t i) const {
    constexpr std::size_t reach = 4;
    std::size_t first = i / block_runs_ * block_runs_;
    std::size_t end = first + block_runs_;
    if (is_packed_) {
      first = std::min(first, i - std::min(i, reach));
      end = std::max(end, i + reach + 1);
    }
    return std::span{runs_}.subspan(first, std::min(end, runs_.size()) - first);
  }

  precision types_;
  bool is_packed_;
  bool may_give_up_runs_;
  std::size_t block_runs_;
  double always_allowed_;
  double lost_fraction_;
  std::vector<run_sums> runs_;
  double allowed_dd_ = 0;
};

}  // namespace

std::optional<std::string> find_excess_error(engine& runner, compared_pair const& entry, bool is_weighted) {
  tensor const& shaped = *entry.pair.a;
  std::uint64_t const columns = shaped.dims.empty() ? 1 : shaped.dims.back();
  std::uint64_t const row = columns < run_values || columns > kernels::tile_elements ? kernels::tile_elements : columns;
  std::uint64_t const step = kernels::tile_elements / row * row;
  decoding_reader first{*entry.pair.a};
  decoding_reader second{*entry.pair.b};
  error_judge judge{entry, is_weighted};
  for (std::uint64_t done = 0; done < shaped.count(); done += step) {
    runner.watcher().throw_if_stopped();
    auto const count = static_cast<std::uint32_t>(std::min(step, shaped.count() - done));
    std::span<float const> const a = first.next(count);
    std::span<float const> const b = second.next(count);
    runner.count_host_read(bytes_of(entry.pair.a->type, count) + bytes_of(entry.pair.b->type, count));
    for (std::size_t at = 0; at < count; at += row) {
      std::size_t const size = std::min<std::size_t>(row, count - at);
      if (auto const lost = judge.add_row(a.subspan(at, size), b.subspan(at, size))) {
        std::uint64_t const place = done + at + *lost;
        return formatted("the values from row {}, column {} are further off than quantization explains",
                         place / columns, place % columns);
      }
    }
  }
  if (entry.found.l2() <=
      std::max(judge.allowed_distance(), 2 * expected_error(entry.pair) * std::sqrt(entry.found.sums.sum_aa)))
    return std::nullopt;
  return "its error is more than quantization explains";
}

}  // namespace gpudiff
