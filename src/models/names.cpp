#include "models/names.hpp"

#include <algorithm>
#include <span>

#include "core/json.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"

namespace gpudiff {

namespace {

bool is_listed(char const* list, std::string_view word) {
  return std::ranges::count(names_table()[list].items(), word, &value::text) != 0;
}

/// With one underscore before, between and after its words.
std::string between_underscores(std::string const& name) {
  std::string flat = "_";
  for (char const letter : name + "_") {
    bool const separates = letter == '.' || letter == '_';
    if (!separates || flat.back() != '_') flat += separates ? '_' : letter;
  }
  return flat;
}

}  // namespace

value const& names_table() {
  constexpr std::string_view text =
#include "embedded/names.inc"
      ;
  static value const table = parse_relaxed_json(std::string{text});
  return table;
}

std::string without_adapter_name(std::string const& name) {
  if (!contains(name, ".default")) return name;
  std::string saved = replace_all(name + ".", ".modules_to_save.default.", ".");
  saved = replace_all(saved, ".lora_magnitude_vector.default.weight.", ".lora_magnitude_vector.");
  saved = replace_all(saved, ".default.", ".");
  saved.pop_back();
  return saved;
}

std::string without_parametrization(std::string const& name) {
  constexpr std::string_view marker = ".parametrizations.";
  std::size_t const start = ("." + name).rfind(marker);
  if (start == std::string::npos) return name;
  std::string const rest = name.substr(start + marker.size() - 1);
  std::size_t const dot = std::min(rest.find('.'), rest.size());
  std::string const& ending = names_table()["parametrizations"][rest.substr(dot)].text();
  return ending.empty() ? name : name.substr(0, start) + rest.substr(0, dot) + ending;
}

std::string without_wrappers(std::string const& name) {
  std::vector<std::string> parts = split(without_adapter_name(name), '.');
  std::erase_if(parts, [](std::string const& part) { return is_listed("wrappers", part); });
  return join(parts, ".");
}

bool starts_with_prefix(std::string const& name) {
  return contains(name, '.') && is_listed("prefixes", std::string_view{name}.substr(0, name.find('.')));
}

std::string plain_name(std::string const& name) {
  std::vector<std::string> const parts = split(without_parametrization(without_adapter_name(name)), '.');
  std::string plain;
  for (std::string const& part : std::span{parts}.first(parts.size() - 1)) {
    if (!is_listed("wrappers", part) && !(plain.empty() && is_listed("prefixes", part))) plain += part + ".";
  }
  std::string const& leaf = names_table()["leaves"][parts.back()].text();
  return plain + (leaf.empty() ? parts.back() : leaf);
}

std::string plain_module_name(std::string const& name) {
  std::string const flat = between_underscores(without_adapter_name(name));
  std::string plain;
  for (std::string_view rest = flat; rest.size() > 1;) {
    std::size_t wrapper = 0;
    for (char const* list : {"wrappers", "towers", plain.empty() ? "prefixes" : ""}) {
      for (value const& word : names_table()[list].items()) {
        std::string const words = between_underscores(word.text());
        if (rest.starts_with(words) && (rest != words || !plain.empty())) wrapper = std::max(wrapper, words.size() - 1);
      }
    }
    std::size_t const taken = wrapper != 0 ? wrapper : rest.find('_', 1);
    if (wrapper == 0) plain += rest.substr(0, taken);
    rest.remove_prefix(taken);
  }
  return plain;
}

bool is_head_or_embedding(std::string const& name) {
  return is_head(name) || any_glob_matches(names_table()["tied_embeddings"].texts(), name);
}

bool is_head(std::string const& name) { return is_listed("heads", plain_name(name)); }

}  // namespace gpudiff
