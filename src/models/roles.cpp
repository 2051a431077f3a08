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

}  // namespace

tensor_role role_of(tensor_header const& entry) {
  using enum tensor_role;
  if (is_bookkeeping(entry.name)) return bookkeeping;
  if (is_optimizer_state(entry.name)) return optimizer_state;
  if (is_scale(entry)) return scale;
  auto const is_in_name = [&](value const& mark) { return contains(entry.name, mark.text()); };
  if (entry.type == dtype::i64 || entry.type == dtype::boolean ||
      std::ranges::any_of(names_table()["buffers"].items(), is_in_name))
    return buffer;
  return names_an_average(entry.name) ? average : weight;
}

}  // namespace gpudiff
