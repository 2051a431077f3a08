#pragma once

#include "formats/checkpoint.hpp"

namespace gpudiff {

/// Of the metadata in which a merge records how it was made.
constexpr char const* merge_key = "gpudiff.merge";

}  // namespace gpudiff

// The metadata of the deltas that gpudiff writes. docs/deltas.md describes them.
namespace gpudiff::delta_keys {

constexpr char const* format = "gpudiff.format";

constexpr char const* base_digest = "gpudiff.base_digest";
constexpr char const* tuned_digest = "gpudiff.tuned_digest";
constexpr char const* recipe = "gpudiff.recipe";
/// "1" if applying it cannot give the tuned model, else "0".
constexpr char const* incomplete = "gpudiff.incomplete";
/// "loaded" if an input's index decided which folders were read. Without it they were read as stored.
constexpr char const* parts = "gpudiff.parts";

/// A delta that names no format is the original script's.
enum class version { unrecorded, plain, exact };

constexpr std::array<std::string_view, 3> names_of_enum(version /*tag*/) { return {"", "delta/1", "exact-delta/1"}; }

/// Of any version, also a later one.
inline bool is_exact_delta(checkpoint const& index) {
  return index.metadata[format].text().starts_with("exact-delta/");
}

inline std::string exact_delta_message(std::string const& path) {
  return path + ": this is an exact delta, not a model; `gpudiff apply BASE DELTA` gives the model";
}

}  // namespace gpudiff::delta_keys
