#include "audit/runs/series_name.hpp"

#include <algorithm>
#include <cstdlib>
#include <tuple>

#include "core/text.hpp"

namespace gpudiff {
namespace {

constexpr char const* name_digits = "0123456789";

/// How surely the number after `before` is a step. Negative where it surely is none.
int likeness_to_step(std::string_view before) {
  bool const is_in_word = !before.empty() && before.back() >= 'a' && before.back() <= 'z';
  if (!before.empty() && !is_in_word) before.remove_suffix(1);
  auto const follows = [&](std::initializer_list<std::string_view> step_words) {
    return std::ranges::any_of(step_words, [&](std::string_view word) { return before.ends_with(word); });
  };
  if (follows({"rank", "world_size", "seed"})) return -1;
  if (follows({"step", "steps", "iter", "iteration"})) return 3;
  if (follows({"epoch", "checkpoint", "ckpt"})) return 2;
  return is_in_word ? 0 : 1;
}

struct step_place {
  int likeness = -1;
  double number = 0;
  std::size_t start = 0, end = 0;
};

step_place find_step(std::string const& name) {
  std::string const text = lower_case(name);
  step_place best;
  for (std::size_t at = text.find_first_of(name_digits); at != std::string::npos;) {
    std::size_t end = std::min(text.find_first_not_of(name_digits, at), text.size());
    if (text[end] == '.' && is_number(text.substr(end + 1, 1))) {
      end = text.find_first_not_of(name_digits, end + 1);
    } else {
      step_place const next{likeness_to_step(std::string_view{text}.substr(0, at)),
                            static_cast<double>(std::strtoull(&text[at], nullptr, 10)), at, end};
      if (std::tie(next.likeness, next.number) >= std::tie(best.likeness, best.number)) best = next;
    }
    at = text.find_first_of(name_digits, end);
  }
  return best;
}

}  // namespace

std::optional<double> step_in_name(std::string const& name) {
  step_place const found = find_step(name);
  return found.likeness < 0 ? std::nullopt : std::optional{found.number};
}

bool names_a_step(std::string const& name) { return is_number(name) || find_step(name).likeness >= 2; }

std::string without_step(std::string const& name) {
  step_place const found = find_step(name);
  return found.likeness < 0 ? name : name.substr(0, found.start) + "#" + name.substr(found.end);
}

std::string pattern_of(std::string const& name) {
  std::size_t const version = glob_matches("*-v[0-9]*.ckpt", name) ? name.rfind("-v") : name.size();
  std::string pattern = replace_numbers(name.substr(0, version), "#");
  for (char const* score : {"=-#", "=nan", "=inf"}) pattern = replace_all(pattern, score, "=#");
  return replace_all(pattern, "#.#", "#") + name.substr(version);
}

std::string series_prefix(std::string const& name) { return name.substr(0, name.find_first_of(name_digits)); }

}  // namespace gpudiff
