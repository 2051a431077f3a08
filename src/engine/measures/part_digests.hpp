#pragma once

#include <deque>

#include "engine/measures/digest.hpp"

namespace gpudiff {

/// The digests that runs of a tensor's values would have as tensors of their own.
class part_digests_measure final : public measure {
 public:
  using measure::measure;

  /// `first` counts values. A run of whole tiles shares their hashes with the tensor's digest. Any other is read again.
  void add_part(std::uint64_t first, shape const& dims);
  /// The plan's last item must be the one that reads the whole tensor.
  void add_to(scan_plan& plan);

  [[nodiscard]] tile_request request() const override { return {.host_kernel = hash_bytes}; }
  void fold(tile_result const& tile) override;

  struct part {
    part(std::uint64_t first_value, tensor view) : first{first_value}, values{std::move(view)}, digest{values} {}

    std::uint64_t first;
    tensor values;
    digest_measure digest;
  };
  /// In the order of their first values.
  std::deque<part> parts;

 private:
  std::uint64_t position_ = 0;
  /// Of the parts that are whole tiles: those not yet reached, the next last, and those that have begun.
  std::vector<part*> waiting_, begun_;
};

}  // namespace gpudiff
