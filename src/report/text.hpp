#pragma once

#include "core/json.hpp"
#include "report/report.hpp"

namespace gpudiff {

struct text_options {
  bool all_rows = false;
  bool colour = false;
  /// On a terminal, warnings go to stderr instead.
  bool warnings = false;
};

/// The verdict, then notes, then aligned tables. Nothing from a file can move the cursor or change colours.
void write_text(report const& result, text_options const& options, text_sink const& sink);

}  // namespace gpudiff
