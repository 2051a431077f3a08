#include "weights/values.hpp"

#include "kernels/backend.hpp"
#include "kernels/cpu/vector_kernels.hpp"

namespace gpudiff {

value_reader::value_reader(tensor const& input, std::uint64_t first, std::uint64_t count, tensor const* base) {
  for (tensor const* one : {base, &input}) {
    if (one == nullptr) continue;
    reading(*one, [&] {
      sides_.push_back({one, one->where.open(bytes_of(one->type, first), bytes_of(one->type, count))});
    });
  }
}

void value_reader::read_as(dtype type, byte_span out) {
  // Short enough for the output to stay in the L2 cache beside what the caller does with it.
  constexpr std::uint64_t piece = 1 << 14;
  kernels::vector_kernels const& vectors = kernels::best_vector_kernels();
  auto const next_of = [&](side& one, std::uint32_t count) -> kernels::elements {
    kernels::operand const form = kernels::make_operand(one.input->type, 0);
    byte_span const stored = one.stored.at_least(kernels::padded_bytes(form.type, count));
    reading(*one.input, [&] { one.bytes->read(stored.first(bytes_of(form.type, count))); });
    auto const* const data = reinterpret_cast<kernels::u8 const*>(stored.data());
    if (!vectors.needs_decoding(form)) return {data, form.type, form.block_bytes};
    return vectors.decode(form, data, count, floats_in(one.decoded, count + kernels::decoding_slack));
  };
  while (!out.empty()) {
    auto const count = static_cast<std::uint32_t>(std::min(piece, out.size() / bytes_of(type, 1)));
    bool const subtracts = sides_.size() == 2;
    kernels::elements const first = next_of(sides_[0], count);
    vectors.convert({.op = subtracts ? kernels::transform_op::subtract : kernels::transform_op::cast,
                     .count = count,
                     .out = kernels::make_operand(type, 0)},
                    first, subtracts ? next_of(sides_[1], count) : first, reinterpret_cast<kernels::u8*>(out.data()));
    out = out.subspan(bytes_of(type, count));
  }
}

double value_in_tile(dtype type, byte_view bytes, std::uint32_t index) {
  kernels::operand const form = kernels::make_operand(type, 0);
  auto const* const data = reinterpret_cast<kernels::u8 const*>(bytes.data());
  if (!form.blocked) return kernels::elements{data, type, form.block_bytes}.real(index);
  std::vector<float> block(form.block_values + kernels::decoding_slack);
  return kernels::best_vector_kernels()
      .decode(form, data + std::size_t{index / form.block_values} * form.block_bytes, form.block_values, block.data())
      .real(index % form.block_values);
}

}  // namespace gpudiff
