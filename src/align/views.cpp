#include "align/views.hpp"

#include <algorithm>

#include "formats/advancing_reader.hpp"
#include "formats/views/assembled.hpp"
#include "formats/views/strided.hpp"
#include "kernels/common/elements.hpp"

namespace gpudiff {
namespace {

std::uint32_t width_of(tensor const& entry) { return traits_of(entry.type).block_bytes; }

class plus_one_source final : public source {
 public:
  plus_one_source(tensor inner, float one) : inner_{std::move(inner)}, one_{one} {}

  [[nodiscard]] access pattern() const override { return std::max(access::gather, inner_.where.data->pattern()); }
  [[nodiscard]] std::string origin() const override { return inner_.where.data->origin(); }

  [[nodiscard]] std::unique_ptr<reader> open(std::uint64_t offset, std::uint64_t bytes) const override {
    std::uint32_t const width = width_of(inner_);
    std::shared_ptr<reader> const input =
        inner_.where.open(offset / sizeof(float) * width, bytes / sizeof(float) * width);
    return read_from(offset, [this, input, width](std::uint64_t /*at*/, byte_span out) {
      std::vector<float> values(out.size() / sizeof(float));
      std::string held(values.size() * width, '\0');
      input->read(writable_bytes_in(held));
      kernels::elements const stored{reinterpret_cast<kernels::u8 const*>(held.data()), inner_.type, width};
      for (std::uint32_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(stored.real(i)) + one_;
      std::memcpy(out.data(), values.data(), out.size());
    });
  }

 private:
  tensor inner_;
  float one_;
};

}  // namespace

bool is_rearrangeable(tensor const& entry) {
  return traits_of(entry.type).block_values == 1 && !entry.is_packed() && entry.count() != 0;
}

tensor transposed(tensor const& matrix) {
  shape const dims{matrix.dims[1], matrix.dims[0]};
  return {{matrix.name, matrix.type, dims, matrix.packed_as},
          strided(matrix.where, width_of(matrix), dims, {1, matrix.dims[1]})};
}

bool splits_into_heads(tensor const& entry, std::uint64_t heads) {
  return entry.count() != 0 && !entry.dims.empty() && heads != 0 && heads <= entry.dims[0] &&
         entry.dims[0] % (2 * heads) == 0 && entry.count() / entry.dims[0] % traits_of(entry.type).block_values == 0;
}

tensor rope_permuted(tensor const& entry, std::uint64_t heads, bool back) {
  std::uint64_t const row = entry.count() / entry.dims[0] / traits_of(entry.type).block_values;
  std::uint64_t const half = entry.dims[0] / heads / 2;
  shape const dims = back ? shape{heads, 2, half, row} : shape{heads, half, 2, row};
  return {entry, strided(entry.where, width_of(entry), dims, {2 * half * row, row, (back ? 2 : half) * row, 1})};
}

tensor first_rows(tensor const& entry, std::uint64_t rows) {
  tensor part = entry;
  part.dims[0] = rows;
  return part;
}

tensor piece_of(tensor const& whole, shape const& dims, std::uint64_t number) {
  tensor piece = whole;
  piece.dims = dims;
  piece.where = whole.where.after(number * piece.bytes());
  return piece;
}

tensor stacked(std::span<tensor const* const> parts) {
  std::uint64_t const bytes = parts[0]->bytes();
  std::vector<tensor_box> chunks;
  chunks.reserve(parts.size());
  for (tensor const* part : parts) chunks.push_back({{chunks.size() * bytes}, {bytes}, part->where});
  tensor whole{*parts[0], assembled({parts.size() * bytes}, 1, std::move(chunks))};
  whole.dims.insert(whole.dims.begin(), parts.size());
  return whole;
}

tensor plus_one(tensor const& entry, bool back) {
  return {{entry.name, dtype::f32, entry.dims, entry.packed_as},
          {std::make_shared<plus_one_source>(entry, back ? -1.0F : 1.0F)}};
}

}  // namespace gpudiff
