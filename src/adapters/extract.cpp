#include "adapters/extract.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error.hpp"
#include "core/parallel.hpp"
#include "core/scope_exit.hpp"
#include "kernels/common/survey.hpp"
#include "weights/packed_source.hpp"
#include "weights/values.hpp"

namespace gpudiff::adapters {
namespace {

/// A fine-tune's spectrum is flat, so it takes both spare directions and several rounds to find the best ones.
constexpr std::uint64_t spare_directions = 32;
constexpr int rounds = 4;

/// b - a, in panels of rows. One that is the whole stays where the products are made.
class difference_matrix {
 public:
  difference_matrix(engine& runner, kernels::matrix_unit& unit, tensor_pair const& pair, std::uint64_t budget,
                    std::vector<float>& room)
      : runner_{runner},
        unit_{unit},
        pair_{pair},
        rows_{pair.a->dims[0]},
        columns_{pair.a->count() / rows_},
        panel_rows_{std::clamp<std::size_t>(budget / sizeof(float) / columns_, 1, rows_)},
        room_{room} {
    if (room_.size() < panel_rows_ * columns_) room_.resize(panel_rows_ * columns_);
  }

  [[nodiscard]] std::size_t rows() const { return rows_; }
  [[nodiscard]] std::size_t columns() const { return columns_; }

  double squared_norm() {
    double sum = 0;
    for_each_panel([&](std::size_t /*first*/, kernels::matrix_view panel) {
      for (std::span<float const> rest{panel.data, panel.size()}; !rest.empty(); rest = rest.subspan(columns_))
        sum += dot(rest.first(columns_), rest.first(columns_));
    });
    return sum;
  }

  matrix times(matrix const& right) {
    matrix out = matrix::zeros(rows_, right.columns);
    for_each_panel([&](std::size_t first, kernels::matrix_view panel) {
      unit_.multiply(panel, right.view(), &out.values[first * right.columns], false);
    });
    return out;
  }

  /// The transpose of `left`, times this.
  matrix projected_on(matrix const& left) {
    matrix out = matrix::zeros(left.columns, columns_);
    for_each_panel([&](std::size_t first, kernels::matrix_view panel) {
      unit_.multiply(transpose(left.some_rows(first, panel.rows)).view(), panel, out.values.data(), first != 0);
    });
    return out;
  }

 private:
  template <typename Visit>
  void for_each_panel(Visit visit) {
    if (is_held_) return visit(0, {room_.data(), rows_, columns_});
    value_reader input{*pair_.b, 0, rows_ * columns_, pair_.a};
    for (std::size_t first = 0; first < rows_; first += panel_rows_) {
      runner_.watcher().throw_if_stopped();
      std::span const panel = std::span{room_}.first(std::min(panel_rows_, rows_ - first) * columns_);
      input.read(panel);
      is_held_ = panel_rows_ == rows_;
      unit_.keep(is_held_ ? panel : std::span<float>{});
      visit(first, {panel.data(), panel.size() / columns_, columns_});
    }
    runner_.count_host_read(weights::stored_bytes(*pair_.a) + weights::stored_bytes(*pair_.b));
  }

  engine& runner_;
  kernels::matrix_unit& unit_;
  tensor_pair pair_;
  std::size_t rows_, columns_, panel_rows_;
  std::vector<float>& room_;
  bool is_held_ = false;
};

matrix with_orthonormal_columns(kernels::matrix_unit& unit, matrix const& tall) {
  matrix const whitener = whitener_of(product(unit, transpose(tall.view()).view(), tall.view()));
  return product(unit, tall.view(), transpose(whitener.view()).view());
}

matrix leading_rows(matrix const& source, std::size_t rows) {
  return {rows,
          source.columns,
          {source.values.begin(), source.values.begin() + static_cast<std::ptrdiff_t>(rows * source.columns)}};
}

approximation approximate(difference_matrix& delta, kernels::matrix_unit& unit, double whole, rank_rule const& rule) {
  std::size_t const width = std::min({delta.rows(), delta.columns(), rule.most + spare_directions});
  matrix right = matrix::zeros(delta.columns(), width);
  // Scaled so that Gram matrices stay within F32's range.
  auto const size = static_cast<float>(std::exp2(-std::round(std::log2(whole) / 2)));
  for (std::size_t i = 0; i < right.values.size(); ++i)
    right.values[i] =
        size *
        (static_cast<float>(kernels::scrambled(kernels::scrambled(static_cast<std::uint32_t>(i)) + 1)) * 0x1p-31F - 1);
  matrix left;
  matrix rest;
  for (int round = 1; round <= rounds; ++round) {
    left = with_orthonormal_columns(unit, delta.times(right));
    // One step leaves errors that only the next round would take out.
    if (round == rounds) left = with_orthonormal_columns(unit, left);
    rest = delta.projected_on(left);
    if (round < rounds) right = with_orthonormal_columns(unit, transpose(rest.view()));
  }
  principal_axes const found = axes_of(product(unit, rest.view(), transpose(rest.view()).view()));
  std::size_t const rank = std::min<std::size_t>(rule.most, width);
  // Each side gets the root of a singular value.
  matrix for_up = leading_rows(found.axes, rank);
  matrix for_down = for_up;
  for (std::size_t i = 0; i < for_up.values.size(); ++i) {
    double const root = std::pow(std::max(found.energies[i / width], 1e-14 * whole), 0.25);
    for_up.values[i] = static_cast<float>(for_up.values[i] * root);
    for_down.values[i] = static_cast<float>(for_down.values[i] / root);
  }
  return truncate(
      {{product(unit, left.view(), transpose(for_up.view()).view()), product(unit, for_down.view(), rest.view())},
       found.energies},
      whole, rule);
}

}  // namespace

approximation truncate(ordered_factors const& ordered, double whole, rank_rule const& rule) {
  std::size_t const most = std::min<std::size_t>(rule.most, ordered.factors.down.rows);
  double kept = 0;
  std::size_t rank = 0;
  while (rank < most && (rank == 0 || !rule.energy || kept < *rule.energy * whole)) kept += ordered.energies[rank++];
  matrix up = rank == ordered.factors.up.columns ? ordered.factors.up
                                                 : transpose(transpose(ordered.factors.up.view()).some_rows(0, rank));
  return {{std::move(up), leading_rows(ordered.factors.down, rank)}, whole, std::min(kept, whole)};
}

std::vector<approximation> extract(engine& runner, std::span<tensor_pair const> pairs, rank_rule const& rule,
                                   std::uint64_t budget) {
  double count = 0;
  std::uint64_t bytes = 0;
  for (tensor_pair const& pair : pairs) {
    count += static_cast<double>(pair.a->count());
    bytes += weights::stored_bytes(*pair.a) + weights::stored_bytes(*pair.b);
  }
  runner.expect(bytes);
  kernels::backend const& device =
      runner.backend_for_products(4 * rounds * count * static_cast<double>(rule.most + spare_directions), 4 * count);
  // The largest first, so that all threads end together.
  std::vector<std::size_t> order(pairs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order,
                           [&](std::size_t a, std::size_t b) { return pairs[a].a->count() > pairs[b].a->count(); });
  std::vector<approximation> found(pairs.size());
  unsigned const threads = std::min(runner.threads(), device.max_lanes());
  std::atomic<std::size_t> next = 0;
  run_on_threads(threads, [&](unsigned /*thread*/) {
    scope_exit const stop_others{[&] { next = order.size(); }};
    std::unique_ptr<kernels::matrix_unit> const unit = device.open_matrix_unit();
    std::vector<float> room;
    for (std::size_t place = next++; place < order.size(); place = next++) {
      tensor_pair const& pair = pairs[order[place]];
      difference_matrix delta{runner, *unit, pair, budget / threads, room};
      double const whole = delta.squared_norm();
      if (!(whole < 1e36))
        fail(errc::refused, "{}: tensor '{}' or its base has NaN or infinity; leave it out with --exclude",
             pair.b->where.data->origin(), pair.b->name);
      if (whole > 0) found[order[place]] = approximate(delta, *unit, whole, rule);
    }
  });
  return found;
}

}  // namespace gpudiff::adapters
