#pragma once

#include "engine/devices.hpp"
#include "report/report.hpp"

namespace gpudiff {

/// The CPU targets and GPUs, with each kernel's self-test on each, and with `with_rates` its speed.
report diagnose(device_set& devices, bool with_rates);

}  // namespace gpudiff
