#pragma once

#include "formats/checkpoint.hpp"

// A report of `gpudiff fingerprint`, as a model whose values are known only by their digests.
namespace gpudiff {

/// None if this JSON text is something else. Reading a value of its tensors is an error.
std::optional<checkpoint> read_fingerprint(std::string_view text, std::string const& path);

/// Whether it is a report of a release that gave no dtypes and shapes. Each of its tensors then stands as one byte.
bool lacks_shapes(checkpoint const& fingerprint);

/// The digest of an adapter's scales. Empty if the report has none.
std::string recorded_scaling(checkpoint const& fingerprint);

/// A tensor or a part of one, whose digest a report has.
struct recorded_piece {
  shape dims;
  hash128 digest;
};

/// Those that lie in a view of a report's tensors from `offset` on, whole and in their order. The largest is first.
std::vector<recorded_piece> recorded_pieces_at(tensor const& view, std::uint64_t offset);

}  // namespace gpudiff
