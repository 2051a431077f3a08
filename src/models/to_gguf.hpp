#pragma once

#include "models/pairing.hpp"

namespace gpudiff {

/// Pairs what is left of a Hugging Face model with what is left of a GGUF, doing to the first what the converter did.
/// For an architecture that components/names.json lacks, it only adds a warning.
void pair_with_gguf(pairing& result, object const& gguf_metadata, bool gguf_is_a, bool a_keeps_its_order);

}  // namespace gpudiff
