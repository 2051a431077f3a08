#include "audit/audit_input.hpp"

#include <cmath>

#include "audit/rules/quantile.hpp"

// docs/audit-rules.md gives the reasons for the constants.
namespace gpudiff::audit {

part_steps steps_of_parts(std::span<kernels::row_sums const> parts, std::uint64_t part_values) {
  auto const values = static_cast<double>(part_values);
  std::vector<double> moved;
  std::vector<double> relative;
  std::vector<double> sizes;
  part_steps found;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (parts[i].dd > 0) moved.push_back(parts[i].dd);
    if (parts[i].dd > parts[found.place_of_largest].dd) found.place_of_largest = i;
    if (parts[i].aa == 0) continue;
    relative.push_back(parts[i].dd / parts[i].aa);
    sizes.push_back(parts[i].aa);
  }
  if (moved.empty()) return found;
  found.largest = std::sqrt(parts[found.place_of_largest].dd / values);
  found.large = std::sqrt(quantile(std::move(moved), 0.9, 0) / values);
  if (quantile(std::move(relative), 0.5, 1) > 0.4 * 0.4) return found;
  double const least_size = quantile(std::move(sizes), 0.5, 0) / 16;
  // In standard deviations, a little more than the most that chance gives among so many parts.
  double const beyond_chance = std::sqrt(2 * std::log(static_cast<double>(parts.size()))) + 1.5;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    kernels::row_sums const& part = parts[i];
    if (part.aa <= least_size || part.has_non_finite != 0) continue;
    // A step of training, however long, is at about a right angle to the old values and leaves them in the new.
    double const ab = (part.aa + part.bb - part.dd) / 2;
    double const lost = 1 - ab / part.aa;
    if (lost < 0.65 || lost < beyond_chance * std::sqrt(part.dd / part.aa / values)) continue;
    // Weight decay shrinks what gets no gradient.
    if (part.bb != 0 && (ab > 0.5 * std::sqrt(part.aa * part.bb) || part.bb < part.aa / 400)) continue;
    if (found.unrelated++ == 0) found.first_unrelated = i;
    if (part.bb == 0 || part.bb > part.aa / 4) ++found.replaced;
  }
  return found;
}

}  // namespace gpudiff::audit
