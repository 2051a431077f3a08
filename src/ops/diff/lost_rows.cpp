#include "ops/diff/lost_rows.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "kernels/common/pair_sums.hpp"

namespace gpudiff {
namespace {

using kernels::piece_sums;
using kernels::piece_values;

/// Of the side where it is smaller, so that damage does not excuse itself.
double largest_in(std::span<piece_sums const> pieces) {
  float a = 0;
  float b = 0;
  for (piece_sums const& piece : pieces) {
    a = std::max(a, piece.largest_a);
    b = std::max(b, piece.largest_b);
  }
  return std::min(a, b);
}

}  // namespace

lost_rows_measure::lost_rows_measure(tensor_pair const& pair, bool is_weighted)
    : measure{*pair.a, pair.b},
      types_{precision_of(pair)},
      half_step_{is_weighted ? std::nullopt : half_step_of(pair)},
      is_packed_{pair.a->is_packed() || pair.b->is_packed()},
      may_give_up_runs_{is_weighted || types_.usual >= 0.15},
      block_pieces_{
          std::max({piece_values, traits_of(pair.a->type).block_values, traits_of(pair.b->type).block_values}) /
          piece_values},
      lost_share_{static_cast<float>(std::pow(is_packed_ ? 0.8 : std::min(0.8, 16 * types_.usual), 2))},
      count_{pair.a->count()},
      columns_{pair.a->dims.empty() ? 1 : pair.a->dims.back()},
      row_length_{columns_ < piece_values || columns_ > kernels::tile_elements ? kernels::tile_elements : columns_} {}

tile_request lost_rows_measure::request() const {
  return {kernels::segment{.kind = kernels::kernel::row_pieces,
                           .row_length = row_length_,
                           .allowed = {types_.underflow, half_step_.value_or(0)}}};
}

void lost_rows_measure::take(finished_tile const& tile, tile_result& result) {
  auto& [found, parts] = result.kept.emplace<tile_findings>();
  auto const* next = reinterpret_cast<piece_sums const*>(tile.output.data());
  for (std::uint64_t begin = tile.first_element, end = 0; begin < tile.first_element + tile.count; begin = end) {
    end = std::min(end_of_row(begin), tile.first_element + tile.count);
    pieces const row{next, kernels::piece_at(end - 1, row_length_) + 1 - kernels::piece_at(begin, row_length_)};
    next += row.size();
    if (begin % row_length_ == 0 && end == end_of_row(begin)) {
      judge_row(row, begin, found);
    } else {
      parts.push_back({begin, end, {row.begin(), row.end()}});
    }
  }
}

void lost_rows_measure::fold(tile_result const& tile) {
  auto const& [found, parts] = std::any_cast<tile_findings const&>(tile.kept);
  for (auto const& [begin, end, sums] : parts) {
    bool const cuts_a_piece = begin % row_length_ % piece_values != 0;
    if (cuts_a_piece) merge_pieces(open_row_.back(), sums[0]);
    open_row_.insert(open_row_.end(), sums.begin() + (cuts_a_piece ? 1 : 0), sums.end());
    if (end == end_of_row(begin)) judge_row(std::exchange(open_row_, {}), begin - begin % row_length_, found_);
  }
  found_.allowed_dd += found.allowed_dd;
  found_.strays += found.strays;
  for (std::optional<suspect> const& one : {found.first, found.worst}) {
    if (one) found_.add(*one);
  }
}

void lost_rows_measure::findings::add(suspect const& found) {
  if (!first || found.row_start < first->row_start) first = found;
  if (!worst || found.excess > worst->excess) worst = found;
}

// The largest of 32 bell-shaped values is about 2.3 times their RMS, so their usual error is 0.43 x `usual` x that.
void lost_rows_measure::judge_row(pieces row, std::uint64_t start, findings& found) const {
  std::uint64_t const length = end_of_row(start) - start;
  auto const values_in = [&](std::size_t first, std::size_t count) {
    return static_cast<double>(std::min(count * piece_values, length - first * piece_values));
  };
  auto const suspect_of = [&](std::size_t piece, double mean_dd, double largest) {
    double const excess = std::sqrt(mean_dd) - types_.underflow - 1.5 * types_.usual * largest;
    if (excess > 0) found.add({start, start + piece * piece_values, excess});
  };
  // A packed weight's scale may serve its whole row.
  std::size_t const step = is_packed_ ? row.size() : block_pieces_;
  bool has_bad_piece = false;
  float strays = 0;
  for (piece_sums const& piece : row) {
    has_bad_piece |= is_mostly_error(piece);
    strays += piece.strays;
  }
  found.strays += strays;
  for (std::size_t first = 0; first < row.size(); first += step) {
    double const largest = largest_in(row.subspan(first, std::min(step, row.size() - first)));
    found.allowed_dd += values_in(first, step) * std::pow(types_.underflow + 0.7 * types_.usual * largest, 2);
  }
  if (!has_bad_piece) return;  // A row is mostly error only if some piece is.
  piece_sums whole;
  for (std::size_t i = 0; i < row.size(); ++i) {
    merge_pieces(whole, row[i]);
    if (is_mostly_error(row[i]) && (!may_give_up_runs_ || largest_near(row, i) == 0))
      suspect_of(i, row[i].dd / values_in(i, 1), largest_near(row, i));
  }
  if (!is_mostly_error(whole)) return;
  double squares = 0;
  for (std::size_t i = 0; i < row.size(); ++i) squares += values_in(i, 1) * std::pow(largest_near(row, i), 2);
  suspect_of(0, whole.dd / static_cast<double>(length), std::sqrt(squares / static_cast<double>(length)));
}

bool lost_rows_measure::is_mostly_error(piece_sums const& sums) const {
  return sums.dd > lost_share_ * std::min(sums.aa, sums.bb);
}

// In the piece's block; for a packed weight, whose groups are not known here, within 128 values either way.
double lost_rows_measure::largest_near(pieces row, std::size_t piece) const {
  std::size_t const reach = is_packed_ ? 4 : 0;
  std::size_t const block = piece - piece % block_pieces_;
  std::size_t const first = std::min(block, piece - std::min(piece, reach));
  std::size_t const end = std::min(row.size(), std::max(block + block_pieces_, piece + reach + 1));
  return largest_in(row.subspan(first, end - first));
}

std::uint64_t lost_rows_measure::end_of_row(std::uint64_t position) const {
  return std::min(count_, position - position % row_length_ + row_length_);
}

std::optional<std::string> lost_rows_measure::excess(difference const& whole) const {
  // One scale may serve all of a packed weight, and its small values then have the error of the rest.
  double const excused = is_packed_ ? 3 * whole.rmse() : 0;
  for (std::optional<suspect> const& one : {found_.first, found_.worst}) {
    if (one && one->excess > excused) {
      return formatted("the values from row {}, column {} are further off than quantization explains",
                       one->position / columns_, one->position % columns_);
    }
  }
  // Rounding leaves none. A few are forgiven, for a quantizer that searched for its scales or started from another
  // type.
  constexpr double most_strays = 0.02;
  if (double const share = found_.strays / static_cast<double>(count_); share > most_strays && found_.strays > 8)
    return formatted("{:.2g}% of its values are over half a step away, which rounding cannot do", 100 * share);
  if (whole.l2() <= std::max(std::sqrt(found_.allowed_dd), 2 * types_.usual * std::sqrt(whole.sums.sum_aa)))
    return std::nullopt;
  return "its error is more than quantization explains";
}

}  // namespace gpudiff
