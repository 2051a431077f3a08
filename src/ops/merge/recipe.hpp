#pragma once

#include <array>

#include "core/enum_names.hpp"
#include "engine/write/rewrite.hpp"
#include "formats/delta_keys.hpp"
#include "ops/framework/op.hpp"

// The methods, with mergekit's definitions and defaults. docs/merging.md gives the formulas.
namespace gpudiff {

enum class merge_method { linear, slerp, task_arithmetic, ties, dare_linear, dare_ties };

constexpr std::array<std::string_view, 6> names_of_enum(merge_method /*tag*/) {
  return {"linear", "slerp", "task_arithmetic", "ties", "dare_linear", "dare_ties"};
}

merge_method method_of(job const& task);
bool method_takes(merge_method method, std::string_view option);

/// A job's method, with its settings. A base is the job's first input.
class merge_recipe {
 public:
  /// Throws if the method or the weights do not fit so many inputs.
  merge_recipe(job const& task, std::size_t inputs);

  /// The method and the options that it takes.
  [[nodiscard]] object described() const;
  /// The same for all tensors, unless it `looks_first`.
  [[nodiscard]] combination const& common() const { return common_; }
  [[nodiscard]] bool looks_first() const { return method_ == merge_method::slerp || density_ < 1; }
  /// About how many times each input is read.
  [[nodiscard]] std::uint64_t passes() const;

  /// Reads the tensors' inputs, and fits each one's combination, a copy of the common one, to them.
  void fit(engine& runner, std::span<output_tensor const* const> tensors, std::span<combination> combinations) const;

 private:
  [[nodiscard]] tensor_filter random_filter(std::string const& name, std::size_t input) const;

  job const& task_;
  merge_method method_;
  double density_;
  combination common_;
};

}  // namespace gpudiff
