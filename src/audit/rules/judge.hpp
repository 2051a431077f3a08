#pragma once

#include <variant>

#include "audit/rules/lineage.hpp"

namespace gpudiff::audit {

/// What a checkpoint may be compared with: the last good one, or the latest bad one since.
enum class baseline { last_good, latest };

/// The comparisons of one checkpoint that have been read so far. Each is its record, with the moves from a baseline.
struct comparisons {
  std::optional<record> with_last_good{}, with_latest{};
  /// The comparison with the latest would cost no further read.
  bool is_latest_at_hand = false;
};

/// Gives the checkpoints of a run their findings, one after the other. It opens no file: where it needs a comparison,
/// it says which.
class run_judge {
 public:
  run_judge(thresholds const& limits, std::vector<std::string> ignored)
      : limits_{limits}, ignored_{std::move(ignored)} {}

  /// Takes in a readable checkpoint's final record.
  void add(record const& entry, std::string const& key);
  /// Whether its latest record has figures of packed weights' stored parts, if there are any such weights.
  [[nodiscard]] bool has_undecoded_past() const { return !is_decoded_; }

  /// The figures of a baseline, or null.
  [[nodiscard]] checkpoint_figures const* figures_of(baseline which) const;
  /// The one to read along with the next checkpoint.
  [[nodiscard]] baseline likely_baseline() const;

  /// `blank` with its findings, or the comparison that is needed first. None is asked for in vain.
  [[nodiscard]] std::variant<record, baseline> decide(record const& blank, comparisons const& read) const;
  /// What an earlier audit saw of the same weights still holds, though their baseline is gone.
  void keep_comparison(record& entry, record const& stored) const;

 private:
  [[nodiscard]] bool is_ignored(finding const& found) const;
  [[nodiscard]] record judged(record entry, track const& past, record const* before = nullptr) const;

  thresholds limits_;
  std::vector<std::string> ignored_;
  track past_;
  /// Of the latest bad checkpoint, until a good one follows.
  std::optional<lineage> lineage_;
  bool is_decoded_ = true;
};

}  // namespace gpudiff::audit
