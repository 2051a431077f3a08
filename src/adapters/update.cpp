#include "adapters/update.hpp"

namespace gpudiff::adapters {
namespace {

low_rank load_product(kernels::backend const& host, stored_matrix const& stored, bool is_lycoris) {
  low_rank factors{load_matrix(*stored.up), load_matrix(*stored.down)};
  if (stored.core == nullptr) return factors;
  if (is_lycoris) factors.up = transpose(factors.up.view());
  matrix const core = load_matrix(*stored.core);
  matrix const inputs = transpose(factors.down.view());
  factors.down = matrix::zeros(core.rows, stored.columns);
  std::unique_ptr<kernels::matrix_unit> const unit = host.open_matrix_unit();
  for (std::size_t row = 0; row < core.rows; ++row) {
    unit->multiply(inputs.view(), {&core.values[row * core.columns], inputs.columns, core.columns / inputs.columns},
                   &factors.down.values[row * stored.columns], false);
  }
  return factors;
}

matrix load_dense(kernels::backend const& host, stored_matrix const& stored) {
  if (stored.whole != nullptr) return load_matrix(*stored.whole);
  low_rank const factors = load_product(host, stored, true);
  return product(*host.open_matrix_unit(), factors.up.view(), factors.down.view());
}

}  // namespace

low_rank load_factors(kernels::backend const& host, module_update const& module) {
  return load_product(host, module.first, false);
}

update::update(kernels::backend const& host, module_update const& module, double strength) : kind_{module.kind} {
  if (kind_ == update_kind::lora) {
    first_ = load_factors(host, module);
    if (module.is_transposed) first_ = transposed(first_);
  } else if (kind_ == update_kind::loha) {
    first_ = load_product(host, module.first, true);
    second_ = load_product(host, module.second, true);
  } else {
    outer_ = kind_ == update_kind::lokr ? load_dense(host, module.first) : matrix{1, 1, {1}};
    inner_ = load_dense(host, kind_ == update_kind::lokr ? module.second : module.first);
  }
  first_.up.scale(module.scale * strength);
  outer_.scale(module.scale * strength);
}

void update::add_rows(kernels::matrix_unit& unit, std::size_t first, std::size_t count, float* out) const {
  if (kind_ == update_kind::lora)
    return unit.multiply(first_.up.some_rows(first, count), first_.down.view(), out, true);
  if (kind_ == update_kind::loha) {
    matrix const left = product(unit, first_.up.some_rows(first, count), first_.down.view());
    matrix const right = product(unit, second_.up.some_rows(first, count), second_.down.view());
    for (std::size_t i = 0; i < left.values.size(); ++i) out[i] += left.values[i] * right.values[i];
    return;
  }
  for (std::size_t row = first; row < first + count; ++row) {
    // One row of the left as a column, times one of the right.
    unit.multiply({outer_.some_rows(row / inner_.rows, 1).data, outer_.columns, 1},
                  inner_.some_rows(row % inner_.rows, 1), out + (row - first) * outer_.columns * inner_.columns, true);
  }
}

}  // namespace gpudiff::adapters
