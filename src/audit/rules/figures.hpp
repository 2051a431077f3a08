#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/shape.hpp"

// What an audit measures. The rules see nothing else.
namespace gpudiff::audit {

/// Of one tensor's values; the real numbers are over the finite ones.
struct tensor_figures {
  std::string name;
  dtype type = dtype::f32;
  shape dims{};
  std::uint64_t nan = 0, inf = 0, zeros = 0;
  double min = 0, max = 0, rms = 0;
  bool has_positive_infinity = false;

  [[nodiscard]] std::uint64_t count() const { return element_count(dims); }
  [[nodiscard]] double largest() const { return -min > max ? -min : max; }
};

/// How a tensor moved from its baseline.
struct tensor_step {
  std::uint64_t changed = 0;
  double rmse = 0, max_abs = 0;
  double cosine = 1;
  /// The longest run of zeros where the baseline had other values, in elements.
  std::uint64_t zero_run_start = 0, zero_run_length = 0;
};

/// Parallel to a checkpoint's tensors; empty where the baseline has no such tensor.
using steps = std::vector<std::optional<tensor_step>>;

struct checkpoint_figures {
  std::string path;
  /// Why it cannot be read, if it cannot.
  std::string problem{};
  /// Of the float weights alone: a step counter must not hide a duplicate.
  std::string digest{};
  std::vector<tensor_figures> tensors{};  ///< in natural order
  std::vector<tensor_figures> optimizer{};
  /// ZIP records that do not match their checksums, each with the tensor that it holds.
  std::vector<std::pair<std::optional<std::string>, std::string>> wrong_checksums{};
  /// From its own record, else from its name.
  std::optional<double> step{};
  /// The training loss near that step, where the trainer saved it. It may be NaN or infinite.
  std::optional<double> loss{};
  /// Signed sums of a sample of its matrices: sketches lie about as far apart as their checkpoints, in proportion.
  /// Always finite. Empty without a matrix, and in a history that 0.1.0 stored.
  std::vector<double> sketch{};
};

/// Null if it has no such tensor.
tensor_figures const* find_figures(checkpoint_figures const* figures, std::string const& name);

// What a tensor is for, as far as its name and shape tell.

/// Running statistics, scales and counters follow the data, not the optimizer, and may jump.
bool is_volatile(tensor_figures const& t);

bool is_average(tensor_figures const& t);

/// The positions of the tensors that stand for the whole model: its matrices, without their averages if it has others.
std::vector<std::size_t> model_matrices(std::vector<tensor_figures> const& tensors);

}  // namespace gpudiff::audit
