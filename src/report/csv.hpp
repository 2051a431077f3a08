#pragma once

#include "core/json_write.hpp"
#include "report/report.hpp"

namespace gpudiff {

/// RFC 4180, in UTF-8. Text that a spreadsheet would run as a formula gets an apostrophe in front.
void write_csv(table const& sheet, text_sink const& sink);

}  // namespace gpudiff
