#include "models/roles.hpp"
#include "audit/rules/figures.hpp"

namespace gpudiff::audit {

bool is_volatile(tensor_figures const& t) {
  return t.count() <= 4 || role_of({t.name, dtype::f32, {t.count()}}) == tensor_role::buffer;
}

bool is_average(tensor_figures const& t) { return role_of({t.name, t.type, t.dims}) == tensor_role::average; }

std::vector<std::size_t> model_matrices(std::vector<tensor_figures> const& tensors) {
  // No bias or norm is this long: it is a flattened group of weights.
  constexpr std::uint64_t least_flattened = 1 << 18;
  std::vector<std::size_t> trained;
  std::vector<std::size_t> averages;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    tensor_figures const& t = tensors[i];
    if (is_fractional(t.type) && !is_volatile(t) && (t.dims.size() >= 2 || t.count() >= least_flattened))
      (is_average(t) ? averages : trained).push_back(i);
  }
  return trained.empty() ? averages : trained;
}

}  // namespace gpudiff::audit
