#include "formats/gguf/read.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <optional>

#include "core/text.hpp"
#include "formats/views/view.hpp"

namespace gpudiff::gguf {
namespace {

struct block_field {
  std::uint32_t offset;
  std::uint32_t bytes;
};
using field_list = std::vector<block_field>;

/// The fields that gguf_convert_endian swaps in a block, its F16 scale first. Null for a type that it refuses.
std::optional<field_list> fields_of(dtype type) {
  switch (type) {
    case dtype::q4_0:
    case dtype::q8_0:
    case dtype::iq4_nl:
    case dtype::q1_0:
    case dtype::q2_0: return field_list{{0, 2}};
    case dtype::q4_1:
    case dtype::q4_k:
    case dtype::q5_k:
    case dtype::iq4_xs: return field_list{{0, 2}, {2, 2}};
    case dtype::q5_0: return field_list{{0, 2}, {2, 4}};
    case dtype::q5_1: return field_list{{0, 2}, {2, 2}, {4, 4}};
    case dtype::q2_k: return field_list{{80, 2}, {82, 2}};
    case dtype::q3_k: return field_list{{108, 2}};
    case dtype::q6_k: return field_list{{208, 2}};
    case dtype::tq1_0: return field_list{{52, 2}};
    case dtype::tq2_0: return field_list{{64, 2}};
    default: break;
  }
  if (is_quantized(type)) return std::nullopt;
  return field_list{{0, traits_of(type).block_bytes}};
}

location swapped_blocks(tensor const& stored, field_list const& fields) {
  std::uint64_t const block = traits_of(stored.type).block_bytes;
  std::uint64_t const unit = block * std::bit_ceil(std::uint64_t{16384} / block);
  return view_of(
      {formatted("swapped {}", name_of(stored.type)), {{stored.where, stored.bytes(), block, block}}, access::random},
      [=](std::uint64_t offset, std::uint64_t /*bytes*/) {
        return read_in_units(offset, unit, stored.bytes(), [&](std::uint64_t number, byte_span out) {
          stored.where.open(number * unit, out.size())->read(out);
          for (block_field const& field : fields) {
            for (std::size_t at = field.offset; at < out.size(); at += block)
              std::ranges::reverse(out.subspan(at, field.bytes));
          }
        });
      });
}

/// How unlike weights or scales some 16-bit floats are. Real ones are of ordinary size and like their neighbours; with
/// their bytes exchanged, the exponent is made of random digits.
std::uint64_t oddness(std::string_view blocks, dtype type, std::uint32_t offset, bool big_endian) {
  constexpr int very_odd = 8;
  bool const is_bf16 = type == dtype::bf16;
  std::uint64_t total = 0;
  std::optional<int> previous;
  for (std::size_t at = offset; at < blocks.size(); at += traits_of(type).block_bytes) {
    auto const byte = [&](bool second) { return static_cast<unsigned char>(blocks[at + (second ? 1 : 0)]); };
    if ((byte(false) & 0x7F) == 0 && (byte(true) & 0x7F) == 0) continue;  // Zero, of either sign and in either order.
    int const size = (byte(!big_endian) & 0x7F) << 8 | byte(big_endian);
    int const exponent = is_bf16 ? (size >> 7) - 127 : (size >> 10) - 15;
    if (is_bf16 ? exponent < -40 || exponent > 24 : exponent > 5) total += very_odd;
    total += static_cast<unsigned>(std::min(very_odd, std::abs(exponent - previous.value_or(exponent))));
    previous = exponent;
  }
  return total;
}

/// What the tensors of one kind, BF16 or quantized, say of their order.
class order_evidence {
 public:
  void sample(tensor const& entry, std::uint32_t offset) {
    constexpr std::uint64_t most_blocks = 256;
    constexpr std::uint64_t plenty = 4096;
    if (++tensors_ > 64 || as_little_ + as_big_ > plenty) return;
    std::uint64_t const width = traits_of(entry.type).block_bytes;
    std::uint64_t const blocks = entry.bytes() / width;
    std::uint64_t const taken = std::min(blocks, most_blocks);
    std::string const middle = entry.where.read((blocks - taken) / 2 * width, taken * width);
    as_little_ += oddness(middle, entry.type, offset, false);
    as_big_ += oddness(middle, entry.type, offset, true);
  }

  [[nodiscard]] std::optional<bool> is_swapped() const {
    if (std::max(as_little_, as_big_) < 2 * std::min(as_little_, as_big_) + 8) return std::nullopt;
    return as_big_ < as_little_;
  }

 private:
  std::size_t tensors_ = 0;
  std::uint64_t as_little_ = 0;
  std::uint64_t as_big_ = 0;
};

}  // namespace

void undo_big_endian(checkpoint& index, std::string const& origin) {
  order_evidence values;
  order_evidence scales;
  // The FP4 types hold single bytes only.
  auto const has_order = [](tensor const& t) {
    return t.count() != 0 && t.type != dtype::mxfp4 && t.type != dtype::nvfp4;
  };
  auto const is_raw = [](tensor const& t) { return is_quantized(t.type) || t.type == dtype::bf16; };
  for (tensor const& entry : index.tensors) {
    if (auto const fields = fields_of(entry.type); fields && has_order(entry) && is_raw(entry))
      (entry.type == dtype::bf16 ? values : scales).sample(entry, fields->front().offset);
  }
  std::vector<std::string> unswapped;
  std::vector<std::string> unsure;
  for (tensor& entry : index.tensors) {
    if (!has_order(entry)) continue;
    std::optional<bool> swapped = (entry.type == dtype::bf16 ? values : scales).is_swapped();
    if (!swapped) swapped = (entry.type == dtype::bf16 ? scales : values).is_swapped();
    if (auto const fields = fields_of(entry.type); fields && (!is_raw(entry) || swapped == true)) {
      entry.where = swapped_blocks(entry, *fields);
    } else {
      (swapped == false ? unswapped : unsure).push_back(entry.name);
    }
  }
  if (!unswapped.empty()) {
    index.notices.push_back(
        {origin,
         formatted("big-endian, but its BF16 or quantized blocks are little-endian, as gguf-py writes them, and are "
                   "read so: {}",
                   join_some(unswapped))});
  }
  if (!unsure.empty()) {
    index.notices.push_back(
        {origin, formatted("big-endian, and the byte order inside these tensors cannot be told; they are read as "
                           "little-endian, as gguf-py writes them, which may be wrong: {}",
                           join_some(unsure))});
  }
}

}  // namespace gpudiff::gguf
