#pragma once

#include <string>

#include "core/bytes.hpp"
#include "core/dtype.hpp"
#include "formats/checkpoint.hpp"

// One tile of an exact delta. docs/deltas.md gives the format; it is stored by users and cannot change.
namespace gpudiff::exact {

/// The elements of a tile. A tensor's last may have fewer.
constexpr std::uint64_t tile_elements = 1 << 16;

/// Appends the frame from which `decode_tile` restores `tuned`. `base` is as long, or empty if there is none.
/// A tile that equals its base appends nothing.
void encode_tile(dtype type, byte_view base, byte_view tuned, std::string& frames);

/// `tile` holds the base's bytes, if `has_base`, and afterwards the tuned ones.
void decode_tile(dtype type, std::string_view frame, bool has_base, byte_span tile);

/// For the index. It is checked when it is unpacked.
std::string pack_text(std::string_view text);
std::string unpack_text(std::string_view packed);

/// A base predicts a tensor of its dtype that differs at most in its number of rows.
bool predicts(tensor const& base, tensor_header const& tuned);

/// The base's bytes, cut short or followed by zeros.
location fitted(tensor const& base, std::uint64_t bytes);

}  // namespace gpudiff::exact
