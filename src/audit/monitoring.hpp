#pragma once

#include <functional>
#include <optional>
#include <string>

#include "report/report.hpp"

namespace gpudiff::audit {

/// Gives an audit's report its gauges, its test cases and its chart of the loss, all from its data.
/// `age_of` is the seconds since a checkpoint was last written, if it still exists.
void add_monitoring(report& result, std::function<std::optional<double>(std::string const& path)> const& age_of);

}  // namespace gpudiff::audit
