#pragma once

#include "engine/measures/difference.hpp"
#include "ops/diff/precision.hpp"

namespace gpudiff {

/// Searches a pair with a quantized side for rows and blocks that were lost. It holds the error of each few values
/// against the largest near them, which sets the size of their steps. So outliers excuse the error around them, and a
/// lost block is found in a matrix whose norm it does not move.
class lost_rows_measure final : public measure {
 public:
  /// `is_weighted` says that an importance matrix was used. Such a quantizer gives up whole runs of values for those
  /// that matter, as all do at three bits or less, so only zeroed blocks and lost rows count then.
  lost_rows_measure(tensor_pair const& pair, bool is_weighted);

  [[nodiscard]] tile_request request() const override;
  void take(finished_tile const& tile, tile_result& result) override;
  void fold(tile_result const& tile) override;

  /// What quantization cannot have done, if anything. `whole` is the pair's difference.
  [[nodiscard]] std::optional<std::string> excess(difference const& whole) const;
  /// Whether it also counts the values that are over half a step away, and so sees a change below the type's error.
  [[nodiscard]] bool counts_strays() const { return half_step_.has_value(); }

 private:
  using pieces = std::span<kernels::piece_sums const>;

  /// Values that are mostly error, and by how much their RMS error passes what their steps allow.
  struct suspect {
    std::uint64_t row_start, position;
    double excess;
  };
  struct findings {
    /// The squared L2 distance that the rows may have.
    double allowed_dd = 0;
    double strays = 0;
    std::optional<suspect> first, worst;

    void add(suspect const& found);
  };
  /// Part of a row that goes on in another tile.
  struct row_part {
    std::uint64_t begin, end;
    std::vector<kernels::piece_sums> sums;
  };
  using tile_findings = std::pair<findings, std::vector<row_part>>;

  void judge_row(pieces row, std::uint64_t start, findings& found) const;
  [[nodiscard]] bool is_mostly_error(kernels::piece_sums const& sums) const;
  [[nodiscard]] double largest_near(pieces row, std::size_t piece) const;
  [[nodiscard]] std::uint64_t end_of_row(std::uint64_t position) const;

  precision types_;
  std::optional<double> half_step_;
  bool is_packed_;
  bool may_give_up_runs_;
  std::size_t block_pieces_;
  float lost_share_;
  std::uint64_t count_, columns_, row_length_;
  findings found_;
  std::vector<kernels::piece_sums> open_row_;
};

}  // namespace gpudiff
