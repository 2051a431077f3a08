#pragma once

#include "formats/checkpoint.hpp"

namespace gpudiff::exact {

/// The tuned model, whose tensors decode as they are read. Its metadata is the tuned model's.
checkpoint open_tuned(checkpoint const& delta, checkpoint const& base);

}  // namespace gpudiff::exact
