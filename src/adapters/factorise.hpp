#pragma once

#include "adapters/matrix.hpp"

// The small factorisations, in F64.
namespace gpudiff::adapters {

/// For the Gram matrix X x Xt of some rows X: the W for which the rows of W x X are orthonormal. Directions that are
/// lost in the rounding of F32 come out shorter, and never as NaN.
matrix whitener_of(matrix const& gram);

struct principal_axes {
  /// Descending, and none below zero.
  std::vector<double> energies;
  /// One in each row.
  matrix axes;
};
principal_axes axes_of(matrix const& gram);

/// Factors of the same product, ordered by their singular values, of which each side has the root.
struct ordered_factors {
  low_rank factors;
  /// The squares of the singular values.
  std::vector<double> energies;
};
ordered_factors order_factors(low_rank const& given);

/// The weights of some vectors whose sum lies nearest to a target, from their Gram matrix and their products with it.
std::vector<double> solve_symmetric(std::span<double const> gram, std::span<double const> products);

/// The sum over all elements of (up_a x down_a) times (up_b x down_b), without forming either.
double inner_product(kernels::matrix_view up_a, matrix const& down_a, kernels::matrix_view up_b, matrix const& down_b);

}  // namespace gpudiff::adapters
