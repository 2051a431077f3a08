#include "audit/rules/figures.hpp"

#include <unordered_map>

#include "core/ranges.hpp"
#include "core/text.hpp"
#include "models/names.hpp"
#include "models/parts.hpp"
#include "models/roles.hpp"

namespace gpudiff::audit {

bool is_listed_as(std::string_view list, std::string const& name) {
  return std::ranges::any_of(names_table()["audit"][list].items(),
                             [lower = lower_case(name)](value const& piece) { return contains(lower, piece.text()); });
}

bool is_volatile(tensor_figures const& t) {
  if (t.known_volatile) return *t.known_volatile;
  return t.count() <= 4 || role_of({t.name, dtype::f32, {t.count()}}) == tensor_role::buffer ||
         is_listed_as("untrained", t.name) || is_listed_as("observers", t.name);
}

bool is_target(std::string const& name) {
  std::size_t const at = name.find("target");
  return at != std::string::npos && std::count(name.begin(), name.begin() + static_cast<std::ptrdiff_t>(at), '.') < 2 &&
         !contains(name, "target_emb");
}

bool is_average(tensor_figures const& t) {
  if (t.known_average) return *t.known_average;
  return is_target(t.name) || role_of({t.name, t.type, t.dims}) == tensor_role::average;
}

void note_roles(std::vector<tensor_figures>& tensors) {
  // A mixture has a few kinds of tensor, thousands of times.
  std::unordered_map<std::string, tensor_figures const*> kinds;
  for (tensor_figures& t : tensors) {
    tensor_figures const*& alike = kinds[replace_numbers(t.name, "#")];
    bool const is_alike = alike != nullptr && alike->type == t.type && alike->dims == t.dims;
    t.known_volatile = is_volatile(is_alike ? *alike : t);
    t.known_average = is_average(is_alike ? *alike : t);
    alike = &t;
  }
}

moment_kind kind_of_moment(std::string const& name) {
  std::string_view const leaf = std::string_view{name}.substr(name.rfind('.') + 1);
  if (leaf == "exp_avg" || leaf == "momentum_buffer") return moment_kind::first;
  return leaf == "exp_avg_sq" || leaf == "square_avg" ? moment_kind::second : moment_kind::none;
}

bool has_grown_vocabulary(tensor_figures const& before, tensor_figures const& now, expectations const& expected) {
  return before.type == now.type && !now.dims.empty() && before.dims.size() == now.dims.size() &&
         before.dims[0] < now.dims[0] && before.count() != 0 &&
         before.dims.back() == (now.dims.size() == 1 ? before.dims[0] : now.dims.back()) &&
         contains(expected.vocabulary_sizes, now.dims[0]) &&
         parts_by_name({now.name, now.type, now.dims}).kind == part_kind::token;
}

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
