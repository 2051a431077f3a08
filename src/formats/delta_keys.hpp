#pragma once

#include "formats/checkpoint.hpp"

// The metadata of the deltas that gpudiff writes. docs/deltas.md describes them.
namespace gpudiff::delta_keys {

constexpr char const* format = "gpudiff.format";
constexpr char const* plain_format = "delta/1";
constexpr char const* exact_format = "exact-delta/1";

constexpr char const* base_digest = "gpudiff.base_digest";
constexpr char const* tuned_digest = "gpudiff.tuned_digest";
constexpr char const* recipe = "gpudiff.recipe";
/// "1" if applying it cannot give the tuned model, else "0".
constexpr char const* incomplete = "gpudiff.incomplete";

inline bool is_exact_delta(checkpoint const& index) {
  return index.metadata[format].text().starts_with("exact-delta/");
}

}  // namespace gpudiff::delta_keys
