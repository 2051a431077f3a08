#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "adapters/compare.hpp"
#include "engine/measures/difference.hpp"
#include "models/pair_models.hpp"
#include "models/settings/compare.hpp"
#include "ops/adapters/baked_model.hpp"
#include "ops/inside/inside.hpp"

namespace gpudiff {

enum class cause_kind { none, offset, scaled, transposed, rope_permuted, swapped };

constexpr std::array<std::string_view, 6> names_of_enum(cause_kind /*tag*/) {
  return {"", "offset", "scaled", "transposed", "rope_permuted", "swapped"};
}

/// What would explain a pair that is far apart.
struct explanation {
  cause_kind cause = cause_kind::none;
  std::string detail;
  std::optional<std::uint64_t> heads{};
};

enum class closeness {
  equal,
  rounded,  ///< its types explain its changes
  apart,
  non_finite,  ///< a side has a NaN or infinity that the other has not
};

struct compared_pair {
  tensor_pair pair;
  difference found{};
  explanation why{};
  closeness judged = closeness::equal;
  /// Why it is `apart` though its distance would pass for rounding.
  std::string excess{};
  /// Its quantizer does more than round, so a change of up to its own distance would look the same.
  bool may_hide_change = false;
  /// It is a weight on both sides, and no buffer or state.
  bool is_learned = false;
  /// With --inside.
  std::unique_ptr<inside_summary> inside{};
};

struct mismatched_pair {
  tensor_pair pair;
  std::optional<difference> shared_rows{};
  explanation why{};
  /// With --inside, of the shared rows.
  std::unique_ptr<inside_summary> inside{};
};

/// A name, and the reason.
using check_failure = std::pair<std::string, std::string>;

/// Everything that `diff` learned.
struct comparison {
  std::vector<model> inputs;
  pairing aligned;
  std::vector<mismatched_pair> mismatched;
  std::vector<compared_pair> compared;
  std::vector<tensor const*> not_compared;
  /// The parts of either input that may be weights and were not read: "ema in A".
  std::vector<std::string> unread;
  settings_comparison settings;
  /// Kept where --check has terms of its own, since the other lists do not then tell what failed.
  std::optional<std::vector<check_failure>> failures;
  /// If both inputs are adapters.
  std::optional<adapters::adapter_comparison> modules;
  /// With --adapter, what the first input's tensors are views of.
  std::shared_ptr<struct expected_merge> expected;
  /// Of all compared values, and of the learned weights among them, or again of all if there are none.
  difference total, learned;
  bool weights_only = false;
  bool structure_only = false;
  bool has_tolerance = false;
  /// A side is a fingerprint report. Of each pair's figures only `count` is known, and whether `changed` is zero.
  bool by_digests = false;
  /// Of two adapters whose modules could not be compared.
  bool has_unlike_scalings = false;

  [[nodiscard]] bool same_structure() const {
    return aligned.rules.empty() && aligned.only_in_a.empty() && aligned.only_in_b.empty() && mismatched.empty() &&
           aligned.renamed_b.changed.empty();
  }
  [[nodiscard]] bool has_other_scales() const {
    return modules ? std::ranges::any_of(modules->modules, &adapters::module_difference::is_scaled_otherwise)
                   : has_unlike_scalings;
  }
  [[nodiscard]] bool is_same_update() const { return modules && unread.empty() && modules->is_same_update(); }
  [[nodiscard]] bool has_other_settings() const {
    return !weights_only && std::ranges::any_of(settings.differences, &setting_difference::changes_output);
  }
  /// Whether each tensor is loaded, and has one of its shape to be compared with.
  [[nodiscard]] bool is_all_paired() const {
    return aligned.only_in_a.empty() && aligned.only_in_b.empty() && not_compared.empty() && aligned.missed.empty() &&
           aligned.crossings.empty() && std::ranges::all_of(mismatched, [](auto const& entry) {
             return entry.pair.same_shape() || entry.pair.is_ignored;
           });
  }
  /// Unknown when only the structure was compared, and agrees.
  [[nodiscard]] std::optional<bool> identical() const {
    if (!same_structure() || !unread.empty() || has_other_scales() || has_other_settings()) return false;
    return structure_only ? std::nullopt : std::optional{not_compared.empty() && total.sums.changed == 0};
  }
};

report report_comparison(std::shared_ptr<comparison const> const& result);

/// Whether a pair with a quantized side is over twice as far apart as its types explain.
bool is_worse_than_expected(compared_pair const& entry);

/// Looks for what would explain each pair that is far apart, and each whose shapes are each other's reverse.
/// A pair is read again only if its sums leave an offset or a rearrangement possible.
void find_causes(engine& runner, comparison& result);

/// Marks the pairs without a cause whose B is the A of another pair. Their norms propose it, and their first values
/// prove it.
void find_swaps(engine& runner, comparison& result);

}  // namespace gpudiff
