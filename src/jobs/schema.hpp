#pragma once

#include "core/value.hpp"

namespace gpudiff {

/// The manifest's JSON Schema, made from the ops' declarations. It describes the usual spelling of each key.
value manifest_schema();

}  // namespace gpudiff
