#include "engine/float_stream.hpp"

#include <algorithm>
#include <cstring>

#include "engine/scan/transfers.hpp"

namespace gpudiff {

float_stream::float_stream(kernels::backend const& host, tensor const& input, std::uint64_t first, std::uint64_t count,
                           tensor const* base)
    : lane_{host.open_lane()} {
  for (tensor const* one : {base, &input}) {
    try {
      if (one != nullptr)
        sides_.push_back({one, one->where.open(bytes_of(one->type, first), bytes_of(one->type, count))});
    } catch (error const& cause) {
      fail_reading(*one, cause);
    }
  }
}

void float_stream::read_as(dtype type, byte_span out) {
  // Short enough for the output to stay in the L2 cache beside what the caller does with it.
  constexpr std::uint64_t piece = 1 << 14;
  while (!out.empty()) {
    auto const count = static_cast<std::uint32_t>(std::min(piece, out.size() / bytes_of(type, 1)));
    kernels::batch& batch = lane_->acquire(0, 2 * piece * sizeof(double), 0);
    kernels::segment work{.kind = kernels::kernel::transform,
                          .op = sides_.size() == 2 ? kernels::transform_op::subtract : kernels::transform_op::cast,
                          .count = count,
                          .out = kernels::add_output(batch, type, count)};
    for (side const& one : sides_) {
      work.b = kernels::add_input(batch, one.input->type, count);
      if (&one == sides_.data()) work.a = work.b;
      try {
        one.bytes->read(batch.input.subspan(work.b.offset, bytes_of(one.input->type, count)));
      } catch (error const& cause) {
        fail_reading(*one.input, cause);
      }
    }
    batch.segments.push_back(work);
    lane_->submit(0);
    std::memcpy(out.data(), lane_->receive(0).output.data(), bytes_of(type, count));
    out = out.subspan(bytes_of(type, count));
  }
}

}  // namespace gpudiff
