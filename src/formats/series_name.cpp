#include "formats/series_name.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/text.hpp"

namespace gpudiff {
namespace {

constexpr char const* name_digits = "0123456789";

/// How surely the number after `before` is a step. Negative where it surely is none.
int likeness_to_step(std::string_view before) {
  bool const is_in_word = !before.empty() && before.back() >= 'a' && before.back() <= 'z';
  if (!before.empty() && !is_in_word) before.remove_suffix(1);
  auto const follows = [&](std::initializer_list<std::string_view> words) {
    return std::ranges::any_of(words, [&](std::string_view word) { return before.ends_with(word); });
  };
  if (follows({"rank", "world_size", "seed"})) return -1;
  if (follows({"step", "steps", "iter", "iteration"})) return 3;
  if (follows({"epoch", "checkpoint", "ckpt"})) return 2;
  return is_in_word ? 0 : 1;
}

}  // namespace

std::optional<double> step_in_name(std::string const& name) {
  std::string const text = lower_case(name);
  std::pair<int, double> best{-1, 0};
  for (std::size_t at = text.find_first_of(name_digits); at != std::string::npos;) {
    std::size_t end = std::min(text.find_first_not_of(name_digits, at), text.size());
    if (text[end] == '.' && is_number(text.substr(end + 1, 1))) {
      end = text.find_first_not_of(name_digits, end + 1);
    } else {
      best = std::max(best, {likeness_to_step(std::string_view{text}.substr(0, at)),
                             static_cast<double>(std::strtoull(&text[at], nullptr, 10))});
    }
    at = text.find_first_of(name_digits, end);
  }
  return best.first < 0 ? std::nullopt : std::optional{best.second};
}

}  // namespace gpudiff
