#include "kernels/rates.hpp"

#include <array>
#include <chrono>
#include <random>

#include "kernels/common/combine.hpp"

namespace gpudiff::kernels {
namespace {

void fill_with_weights(std::span<std::byte> buffer) {
  std::minstd_rand random{1};
  std::normal_distribution<float> weight{0, 0.02F};
  for (u32 i = 0; i < buffer.size() / 2; ++i)
    store_at(reinterpret_cast<u8*>(buffer.data()), i, static_cast<u16>(bf16_format::encode(weight(random))));
}

void add_segments(batch& target, batch_limits const& limits, kernel kind) {
  u32 const count = kind == kernel::sort ? sort_limit : tile_elements;
  bool const takes_two = kind == kernel::pair_sums || (kind >= kernel::transform && kind < kernel::sketch);
  std::size_t const bytes = padded_bytes(dtype::bf16, count);
  while (target.input_used + (takes_two ? 2 : 1) * bytes + combine_tile_bytes(2) <= limits.input_bytes &&
         target.output_used + bytes <= limits.output_bytes) {
    segment& work = target.segments.emplace_back(segment{.kind = kind,
                                                         .op = transform_op::subtract,
                                                         .ends_run = false,
                                                         .quartiles_only = true,
                                                         .count = count,
                                                         .row_length = sort_limit});
    work.a = add_input(target, dtype::bf16, count);
    work.b = takes_two ? add_input(target, dtype::bf16, count) : work.a;
    if (kind == kernel::combine)
      work.a = add_combine_tile(target, {.divisor = 2}, std::array{combine_term{work.a}, combine_term{work.b}});
    if (has_output(kind))
      work.out = add_output(target, outputs_sums(kind) ? dtype::f32 : dtype::bf16, work.output_count());
  }
}

}  // namespace

double measure_rate(backend const& target, kernel kind) {
  using clock = std::chrono::steady_clock;
  std::unique_ptr<lane> const worker = target.open_lane();
  std::size_t const slots = worker->slots();
  auto const submit = [&](std::size_t slot, bool fills) {
    batch& next = worker->acquire(slot, 0, 0);
    if (fills) fill_with_weights(next.input);
    add_segments(next, worker->limits(), kind);
    worker->submit(slot);
  };
  // The first round allocates, and is not timed.
  for (std::size_t slot = 0; slot < slots; ++slot) submit(slot, true);
  for (std::size_t slot = 0; slot < slots; ++slot) worker->receive(slot);

  auto const start = clock::now();
  std::size_t round = 0;
  std::size_t bytes = 0;
  for (; round < slots || clock::now() - start < std::chrono::milliseconds{200}; ++round) {
    if (round >= slots) bytes += worker->receive(round % slots).input_used;
    submit(round % slots, false);
  }
  for (std::size_t slot = 0; slot < slots; ++slot) bytes += worker->receive((round + slot) % slots).input_used;
  return static_cast<double>(bytes) / std::chrono::duration<double>(clock::now() - start).count();
}

double measure_product_rate(backend const& target) {
  using clock = std::chrono::steady_clock;
  std::unique_ptr<matrix_unit> const unit = target.open_matrix_unit();
  // The sides double for as long as a product is quick.
  for (std::size_t side = 96;; side *= 2) {
    std::vector<float> const values(side * side, 0.5F);
    std::vector<float> out(values.size());
    matrix_view const square{values.data(), side, side};
    unit->keep(values);
    unit->multiply(square, square, out.data(), false);
    auto const start = clock::now();
    unit->multiply(square, square, out.data(), false);
    std::chrono::duration<double> const seconds = clock::now() - start;
    if (seconds.count() > 0.02 || side > 3000) return 2 * static_cast<double>(side * side * side) / seconds.count();
  }
}

}  // namespace gpudiff::kernels
