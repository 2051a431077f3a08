#pragma once

#include <array>
#include <string_view>

#include "engine/plan.hpp"

// What `--device auto` goes by. docs/gpu.md has the formula and where the figures come from.
namespace gpudiff {

/// In GB/s. A kernel's counts two bytes for each value of each operand, as `gpudiff doctor --rates` does.
struct rate_table {
  // Of one core.
  double read = 24;
  double hash = 50;
  double decode = 5;
  std::array<double, kernels::kernel_count> cpu_kernels{6.6, 11, 6.1, 7.4, 2, 15, 9, 4.4, 20, 14, 8, 10};
  // Of one card.
  double bus = 45;
  double gpu_kernel = 200;
  /// In GFLOP/s: of one core, and of one card.
  double product = 90;
  double gpu_product = 2000;
  /// In seconds: to start a card, and to fill and drain its queues in each scan.
  double start = 1;
  double scan = 0.001;
  /// What the driver adds to a start for which the build has no machine code.
  double compile = 20;
};

/// The built-in table with changes such as "bus=25,start=0.6". Throws for a wrong name or number.
rate_table rates_with(std::string_view changes);

struct forecast {
  double cpu_seconds = 0;
  double gpu_seconds = 0;  ///< on a card that has started
};

bool has_kernels(scan_plan const& plan);

forecast forecast_of(scan_plan const& plan, unsigned threads, rate_table const& rates);

}  // namespace gpudiff
