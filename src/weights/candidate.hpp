#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "formats/views/spilled.hpp"
#include "weights/declaration.hpp"
#include "weights/packed_matrix.hpp"

namespace gpudiff::weights {

/// What a layout makes of some stored tensors.
struct recognised_weight {
  std::string name;
  shape dims;
  packed_matrix matrix;
  /// Its `parts` are those that were taken from the candidate.
  packing kind;
  std::string method;
  /// What had to be assumed, if anything.
  std::string caveat{};
};

/// A stored tensor that a layout may know, with its neighbours and settings. It remembers the parts that are taken.
///
/// A layout throws `errc::corrupt_file` for parts that contradict each other, and `errc::unsupported` for a variant
/// that it cannot decode.
class candidate {
 public:
  candidate(checkpoint const& model, tensor const& stored, declaration const& settings,
            std::shared_ptr<spill_file> const& spill)
      : index{model}, seen{stored}, declared{settings}, spill_{spill} {}

  checkpoint const& index;
  tensor const& seen;
  declaration const& declared;

  /// The name before `leaf`, with its dot, if `leaf` is its last parts.
  [[nodiscard]] std::optional<std::string> module_of(std::string_view leaf) const;
  [[nodiscard]] bool has(std::string const& name) const { return index.find(name) != nullptr; }

  /// Makes a tensor a part of this weight. The first to be taken is the codes. The result can be read in any order.
  tensor take(std::string const& name);
  /// Also checks its form. A 0 in `dims` stands for any size.
  tensor take(std::string const& name, std::initializer_list<dtype_kind> kinds, shape const& dims);
  /// A matrix or a stack of them, of this dtype.
  tensor take_matrix(std::string const& name, dtype type);
  /// A tensor of floats. Bytes stand for powers of two, or for the 8-bit floats named.
  tensor take_scales(std::string const& name, dtype bytes_as = dtype::f8_e8m0);

  [[nodiscard]] std::vector<tensor> const& taken() const { return taken_; }

 private:
  std::shared_ptr<spill_file> const& spill_;
  std::vector<tensor> taken_;
};

[[noreturn]] void fail_misfit(tensor_header const& part, std::string const& expected);

}  // namespace gpudiff::weights
