#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "align/alignment.hpp"
#include "align/rename.hpp"
#include "engine/difference.hpp"
#include "ops/framework/context.hpp"

namespace gpudiff {

enum class cause_kind { none, offset, scaled, transposed, rope_permuted };

constexpr std::array<std::string_view, 5> names_of_enum(cause_kind /*tag*/) {
  return {"", "offset", "scaled", "transposed", "rope_permuted"};
}

/// What would explain a pair that is far apart.
struct explanation {
  cause_kind cause = cause_kind::none;
  std::string detail;
  std::optional<std::uint64_t> heads{};
};

struct compared_pair {
  tensor_pair pair;
  difference found{};
  explanation why{};
};

struct mismatched_pair {
  tensor_pair pair;
  std::optional<difference> shared_rows{};
  explanation why{};
};

/// Everything that `diff` learned.
struct comparison {
  std::vector<model> inputs;
  renamed_tensors second;
  alignment aligned;
  std::vector<mismatched_pair> mismatched;
  std::vector<compared_pair> compared;
  std::vector<tensor const*> not_compared;
  difference total;
  bool structure_only = false;
  bool has_tolerance = false;

  [[nodiscard]] bool same_structure() const {
    return aligned.rules.empty() && aligned.names.only_in_a.empty() && aligned.names.only_in_b.empty() &&
           mismatched.empty() && second.changed.empty();
  }
  /// Unknown when only the structure was compared, and agrees.
  [[nodiscard]] std::optional<bool> identical() const {
    if (structure_only && same_structure()) return std::nullopt;
    return same_structure() && not_compared.empty() && total.sums.changed == 0;
  }
};

report report_comparison(std::shared_ptr<comparison const> const& result);

}  // namespace gpudiff
