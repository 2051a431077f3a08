#pragma once

#include <string>
#include <vector>

#include "catalog/catalog.hpp"
#include "formats/checkpoint.hpp"

namespace gpudiff {

/// A guess from a few telling names. Texts are empty where there is none.
struct family_guess {
  std::string family;
  std::string dialect;
  /// Of a LoRA's modules, the most common first.
  std::vector<std::uint64_t> ranks;
};

family_guess guess_family(checkpoint const& index, catalog const& tables);

}  // namespace gpudiff
