#include "rules/roles.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "core/contains.hpp"

namespace gpudiff::audit {

bool is_volatile(tensor_figures const& t) {
  return t.count() <= 4 || contains(t.name, "running_") || contains(t.name, "amax");
}

bool is_average(std::string_view name) {
  constexpr std::array<std::string_view, 6> marks{"ema", "swa", "averaged", "shadow", "teacher", "polyak"};
  std::string word;
  for (std::size_t i = 0; i <= name.size(); ++i) {
    if (i < name.size() && std::isalpha(static_cast<unsigned char>(name[i])) != 0) {
      word += static_cast<char>(std::tolower(static_cast<unsigned char>(name[i])));
      continue;
    }
    if (std::find(marks.begin(), marks.end(), word) != marks.end()) return true;
    word.clear();
  }
  return false;
}

std::vector<std::size_t> model_matrices(std::vector<tensor_figures> const& tensors) {
  // No bias or norm is this long: it is a flattened group of weights.
  constexpr std::uint64_t least_flattened = 1 << 18;
  std::vector<std::size_t> trained;
  std::vector<std::size_t> averages;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    tensor_figures const& t = tensors[i];
    if (is_fractional(t.type) && !is_volatile(t) && (t.dims.size() >= 2 || t.count() >= least_flattened))
      (is_average(t.name) ? averages : trained).push_back(i);
  }
  return trained.empty() ? averages : trained;
}

}  // namespace gpudiff::audit
