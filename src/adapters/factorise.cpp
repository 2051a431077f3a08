#include "adapters/factorise.hpp"

// Vectors, and blocking by this processor's cache sizes, would make the last digits depend on it.
#define EIGEN_DONT_VECTORIZE
#define EIGEN_NO_CPUID
#define EIGEN_DEFAULT_L1_CACHE_SIZE 32768
#define EIGEN_DEFAULT_L2_CACHE_SIZE 262144
#define EIGEN_DEFAULT_L3_CACHE_SIZE 2097152
#define EIGEN_MPL2_ONLY
#include <eigen3/Eigen/Cholesky>
#include <eigen3/Eigen/Eigenvalues>

namespace gpudiff::adapters {
namespace {

using single_rows = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

Eigen::MatrixXd widened(kernels::matrix_view source) {
  return Eigen::Map<single_rows const>{source.data, static_cast<Eigen::Index>(source.rows),
                                       static_cast<Eigen::Index>(source.columns)}
      .cast<double>();
}

matrix narrowed(Eigen::MatrixXd const& source) {
  matrix out = matrix::zeros(static_cast<std::size_t>(source.rows()), static_cast<std::size_t>(source.cols()));
  Eigen::Map<single_rows>{out.values.data(), source.rows(), source.cols()} = source.cast<float>();
  return out;
}

/// Descending, with the vectors in columns.
std::pair<Eigen::VectorXd, Eigen::MatrixXd> eigenpairs(Eigen::MatrixXd const& symmetric) {
  Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> const solver{symmetric};
  return {solver.eigenvalues().reverse().cwiseMax(0), solver.eigenvectors().rowwise().reverse()};
}

/// Zero for what is noise beside the largest.
Eigen::VectorXd powers(Eigen::VectorXd const& descending, double exponent) {
  return descending.unaryExpr([&](double x) { return x > 1e-15 * descending[0] ? std::pow(x, exponent) : 0; });
}

}  // namespace

matrix whitener_of(matrix const& gram) {
  Eigen::MatrixXd const given = widened(gram.view());
  Eigen::MatrixXd const identity = Eigen::MatrixXd::Identity(given.rows(), given.cols());
  for (double shift = 1e-7 * given.diagonal().maxCoeff(); shift > 0 && std::isfinite(shift); shift *= 10) {
    Eigen::LLT<Eigen::MatrixXd> const root{given + shift * identity};
    if (root.info() == Eigen::Success) return narrowed(root.matrixL().solve(identity));
  }
  return matrix::zeros(gram.rows, gram.columns);
}

principal_axes axes_of(matrix const& gram) {
  auto const [energies, vectors] = eigenpairs(widened(gram.view()));
  return {{energies.begin(), energies.end()}, narrowed(vectors.transpose())};
}

ordered_factors order_factors(low_rank const& given) {
  Eigen::MatrixXd const up = widened(given.up.view());
  auto const [lengths, directions] = eigenpairs(up.transpose() * up);
  // up x down is basis x rest, and the basis is orthonormal.
  Eigen::MatrixXd const basis = up * Eigen::MatrixXd{directions * powers(lengths, -0.5).asDiagonal()};
  Eigen::MatrixXd const rest =
      Eigen::MatrixXd{powers(lengths, 0.5).asDiagonal() * directions.transpose()} * widened(given.down.view());
  auto const [energies, axes] = eigenpairs(rest * rest.transpose());
  return {{narrowed(basis * Eigen::MatrixXd{axes * powers(energies, 0.25).asDiagonal()}),
           narrowed(Eigen::MatrixXd{powers(energies, -0.25).asDiagonal() * axes.transpose()} * rest)},
          {energies.begin(), energies.end()}};
}

std::vector<double> solve_symmetric(std::span<double const> gram, std::span<double const> products) {
  if (products.empty()) return {};
  auto const size = static_cast<Eigen::Index>(products.size());
  auto const [energies, axes] = eigenpairs(Eigen::Map<Eigen::MatrixXd const>{gram.data(), size, size});
  Eigen::MatrixXd const inverse = Eigen::MatrixXd{axes * powers(energies, -1).asDiagonal()} * axes.transpose();
  Eigen::VectorXd const weights = inverse * Eigen::Map<Eigen::VectorXd const>{products.data(), size};
  return {weights.begin(), weights.end()};
}

double inner_product(kernels::matrix_view up_a, matrix const& down_a, kernels::matrix_view up_b, matrix const& down_b) {
  Eigen::MatrixXd const ups = widened(up_a).transpose() * widened(up_b);
  Eigen::MatrixXd const downs = widened(down_a.view()) * widened(down_b.view()).transpose();
  return ups.cwiseProduct(downs).sum();
}

}  // namespace gpudiff::adapters
