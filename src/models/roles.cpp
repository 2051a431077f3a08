#include "models/roles.hpp"

#include <algorithm>

#include "core/ranges.hpp"
#include "core/text.hpp"
#include "formats/training_state.hpp"
#include "models/names.hpp"
#include "weights/scales.hpp"

namespace gpudiff {
namespace {

bool names_an_average(std::string const& name) {
  std::string words = lower_case(name);
  std::ranges::replace_if(
      words, [](char c) { return c < 'a' || c > 'z'; }, ' ');
  return std::ranges::any_of(names_table()["averages"].items(), [padded = " " + words + " "](value const& word) {
    return contains(padded, word.text()) && contains(padded, " " + word.text() + " ");
  });
}

bool ends_with_one_of(array const& endings, std::string_view name) {
  return std::ranges::any_of(endings, [&](value const& ending) {
    return name.ends_with(ending.text()) || name == std::string_view{ending.text()}.substr(1);
  });
}

/// `diff` asks this of every tensor, so the commonest names are settled first.
bool is_buffer(tensor_header const& entry) {
  static array const& marks = names_table()["buffers"].items();
  auto const is_in_name = [&](value const& mark) { return contains(entry.name, mark.text()); };
  if (entry.type == dtype::i64 || entry.type == dtype::boolean || std::ranges::any_of(marks, is_in_name)) return true;
  if (entry.name.ends_with(".weight")) return false;
  if (entry.name.ends_with(".bias")) return entry.dims.size() == 4;  // GPT-2's causal mask.
  return is_computed_buffer(entry.name) || ends_with_one_of(names_table()["masks"].items(), entry.name);
}

}  // namespace

bool is_computed_buffer(std::string const& name) {
  return ends_with_one_of(names_table()["computed_buffers"].items(), name);
}

tensor_role role_of(tensor_header const& entry) {
  using enum tensor_role;
  if (is_bookkeeping(entry.name)) return bookkeeping;
  if (is_optimizer_state(entry.name)) return optimizer_state;
  if (is_scale(entry)) return scale;
  if (is_buffer(entry)) return buffer;
  return names_an_average(entry.name) ? average : weight;
}

bool is_learned(tensor_header const& entry) {
  return (is_fractional(entry.type) || traits_of(entry.type).kind == dtype_kind::complex) && !is_buffer(entry) &&
         !is_bookkeeping(entry.name) && !is_optimizer_state(entry.name);
}

}  // namespace gpudiff
