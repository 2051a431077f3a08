#include "catalog/metric.hpp"

#include <cmath>

#include "core/text.hpp"

namespace gpudiff {

bool is_summed(value const& rule, std::string const& bare_name) {
  return (rule["summed"].is_null() || any_glob_matches(rule["summed"].texts(), bare_name)) &&
         !any_glob_matches(rule["not_summed"].texts(), bare_name);
}

std::optional<int> code_of(value const& rule, double sigmoid_sum) {
  double const distance = std::floor(std::abs(sigmoid_sum / rule["reference"].if_number().value_or(0) - 1) *
                                     rule["scale"].if_number().value_or(0));
  if (sigmoid_sum == 0 || !std::isfinite(distance)) return std::nullopt;
  // Larger distances wrap into the upper half of the four digits.
  return static_cast<int>(distance < 10000 ? distance : 5000 + std::fmod(distance, 5000));
}

std::optional<std::string> known_as(value const& rule, int code) {
  for (member const& known : rule["known"].members()) {
    if (std::abs(known.content.if_number().value_or(-2) - code) <= 1) return known.key;
  }
  return std::nullopt;
}

}  // namespace gpudiff
