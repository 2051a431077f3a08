#include "align/views.hpp"

#include <algorithm>
#include <bit>

#include "formats/advancing_reader.hpp"
#include "formats/views/assembled.hpp"
#include "formats/views/strided.hpp"
#include "kernels/common/elements.hpp"

namespace gpudiff {
namespace {

std::uint32_t width_of(tensor const& entry) { return traits_of(entry.type).block_bytes; }

void decode(dtype type, std::string const& bytes, std::span<float> out) {
  kernels::elements const stored{reinterpret_cast<kernels::u8 const*>(bytes.data()), type, traits_of(type).block_bytes};
  for (std::uint32_t i = 0; i < out.size(); ++i) out[i] = static_cast<float>(stored.real(i));
}

/// A tensor's values in F32, each changed by what `make_change` gives: `change(first element's position, values)`.
template <typename MakeChange>
class computed_source final : public source {
 public:
  computed_source(tensor inner, MakeChange make_change)
      : inner_{std::move(inner)}, make_change_{std::move(make_change)} {}

  [[nodiscard]] access pattern() const override { return std::max(access::gather, inner_.where.data->pattern()); }
  [[nodiscard]] std::string origin() const override { return inner_.where.data->origin(); }

  [[nodiscard]] std::unique_ptr<reader> open(std::uint64_t offset, std::uint64_t bytes) const override {
    std::uint32_t const width = width_of(inner_);
    std::shared_ptr<reader> const input =
        inner_.where.open(offset / sizeof(float) * width, bytes / sizeof(float) * width);
    return read_from(offset, [this, input, width, change = make_change_()](std::uint64_t at, byte_span out) {
      std::vector<float> values(out.size() / sizeof(float));
      std::string stored(values.size() * width, '\0');
      input->read(writable_bytes_in(stored));
      decode(inner_.type, stored, values);
      change(at / sizeof(float), std::span{values});
      std::memcpy(out.data(), values.data(), out.size());
    });
  }

 private:
  tensor inner_;
  MakeChange make_change_;
};

template <typename MakeChange>
tensor computed(tensor const& entry, MakeChange make_change) {
  return {{entry.name, dtype::f32, entry.dims},
          {std::make_shared<computed_source<MakeChange>>(entry, std::move(make_change))}};
}

/// The size of `blocks` blocks that cover `size`. If they do not divide it, the last is short and the rest are a power
/// of two.
std::uint64_t block_size(std::uint64_t size, std::uint64_t blocks) {
  std::uint64_t const power = std::bit_ceil(divide_up(size, blocks));
  return divide_up(size, power) == blocks ? power : size % blocks == 0 ? size / blocks : 0;
}

std::pair<std::uint64_t, std::uint64_t> scale_grid(tensor const& scale) {
  return scale.dims.size() == 2 ? std::pair{scale.dims[0], scale.dims[1]} : std::pair{scale.count(), std::uint64_t{1}};
}

}  // namespace

bool is_rearrangeable(tensor const& entry) { return traits_of(entry.type).block_values == 1 && entry.count() != 0; }

tensor transposed(tensor const& matrix) {
  shape const dims{matrix.dims[1], matrix.dims[0]};
  return {{matrix.name, matrix.type, dims}, strided(matrix.where, width_of(matrix), dims, {1, matrix.dims[1]})};
}

bool splits_into_heads(tensor const& entry, std::uint64_t heads) {
  return is_rearrangeable(entry) && !entry.dims.empty() && heads != 0 && heads <= entry.dims[0] &&
         entry.dims[0] % (2 * heads) == 0;
}

tensor rope_permuted(tensor const& entry, std::uint64_t heads, bool back) {
  std::uint64_t const row = entry.count() / entry.dims[0];
  std::uint64_t const half = entry.dims[0] / heads / 2;
  shape const dims = back ? shape{heads, 2, half, row} : shape{heads, half, 2, row};
  return {entry, strided(entry.where, width_of(entry), dims, {2 * half * row, row, (back ? 2 : half) * row, 1})};
}

tensor first_rows(tensor const& entry, std::uint64_t rows) {
  tensor part = entry;
  part.dims[0] = rows;
  return part;
}

tensor stacked(std::span<tensor const> parts) {
  std::uint64_t const bytes = parts[0].bytes();
  std::vector<tensor_box> chunks;
  for (tensor const& part : parts) chunks.push_back({{chunks.size() * bytes}, {bytes}, part.where});
  tensor whole{parts[0], assembled({parts.size() * bytes}, 1, std::move(chunks))};
  whole.dims.insert(whole.dims.begin(), parts.size());
  return whole;
}

tensor plus_one(tensor const& entry) {
  return computed(entry, [] {
    return [](std::uint64_t /*first*/, std::span<float> values) {
      for (float& x : values) x += 1;
    };
  });
}

bool scales(tensor const& scale, tensor const& weight) {
  constexpr std::uint64_t most_scales = 1 << 24;
  if (!is_float(scale.type) || weight.count() == 0 || scale.count() == 0 || scale.count() > most_scales) return false;
  auto const [rows, columns] = scale_grid(scale);
  return scale.count() == 1 ||
         (weight.dims.size() == 2 && block_size(weight.dims[0], rows) != 0 && block_size(weight.dims[1], columns) != 0);
}

tensor times_scale(tensor const& weight, tensor const& scale) {
  std::uint64_t const width = weight.dims.size() == 2 ? weight.dims[1] : weight.count();
  std::pair const grid = scale_grid(scale);
  std::uint64_t const block_rows = block_size(weight.count() / width, grid.first);
  std::uint64_t const block_columns = block_size(width, grid.second);
  return computed(weight, [=] {
    std::vector<float> factors(scale.count());
    decode(scale.type, scale.where.read(0, scale.bytes()), factors);
    return [=, factors = std::move(factors)](std::uint64_t position, std::span<float> values) {
      while (!values.empty()) {
        std::uint64_t const column = position % width;
        std::size_t const run =
            std::min<std::uint64_t>({values.size(), block_columns - column % block_columns, width - column});
        float const factor = factors[position / width / block_rows * grid.second + column / block_columns];
        for (float& x : values.first(run)) x *= factor;
        values = values.subspan(run);
        position += run;
      }
    };
  });
}

}  // namespace gpudiff
