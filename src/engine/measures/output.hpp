#pragma once

#include "engine/combination.hpp"
#include "engine/measure.hpp"
#include "io/output_file.hpp"

namespace gpudiff {

/// A tensor to write, and how to make it: a copy or cast of one input, the second minus the first, or the first plus
/// `scale` times the second, or a combination of any number.
struct output_tensor {
  tensor_header header;
  std::vector<tensor const*> inputs;
  kernels::transform_op op = kernels::transform_op::cast;
  double scale = 1;
  combination const* combined = nullptr;
};

/// Computes a tensor and writes each tile at its place in a file. Its result is what the output type lost.
class output_measure final : public measure {
 public:
  explicit output_measure(output_tensor const& output)
      : measure{*output.inputs[0]}, combined{output.combined}, output_{output} {}

  /// A cast to the input's own type copies its bytes.
  [[nodiscard]] bool copies() const;

  [[nodiscard]] std::span<tensor const* const> inputs() const override { return output_.inputs; }
  [[nodiscard]] tile_request request() const override;
  void adapt(kernels::segment& work, kernels::batch& batch, std::span<kernels::operand const> operands) const override;
  void take(finished_tile const& tile, tile_result& result) override;
  void fold(tile_result const& tile) override;

  /// Without one, the tensor is computed and dropped.
  output_file* sink = nullptr;
  std::uint64_t offset = 0;
  /// It may be replaced until the scan starts.
  combination const* combined;
  /// The CRC-32 of the output, if this was set to zero before the scan.
  std::optional<std::uint32_t> checksum;
  kernels::combine_partial found{};

 private:
  output_tensor const& output_;
};

}  // namespace gpudiff
