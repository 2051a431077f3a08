#include "adapters/names.hpp"

#include <algorithm>

#include "core/format.hpp"
#include "core/text.hpp"
#include "models/names.hpp"

namespace gpudiff::adapters {
namespace {

std::string renamed(std::string const& flat, object const& renames) {
  std::string name = "_" + flat + "_";
  for (auto const& [from, to] : renames)
    name = replace_all(name, formatted("_{}_", from), formatted("_{}_", to.text()));
  return name.substr(1, name.size() - 2);
}

}  // namespace

value const& tables() { return names_table()["adapters"]; }

std::string flattened(std::string_view name) { return replace_all(name, ".", "_"); }

module_path split_component(std::string const& name, bool is_flat, bool in_pipeline) {
  std::string const flat = flattened(name);
  for (auto const& [prefix, component] : tables()["components"].members()) {
    // Outside a pipeline these are a model's own modules, as in BLIP.
    bool const is_folder = prefix == "unet_" || prefix == component.text() + "_";
    if (flat.starts_with(prefix) && (in_pipeline || !is_folder))
      return {component.text(), name.substr(prefix.size()), is_flat};
  }
  constexpr std::string_view denoiser = "transformer.";
  return {"", name.substr(in_pipeline && name.starts_with(denoiser) ? denoiser.size() : 0), is_flat};
}

std::string layout_of(module_path const& path) {
  std::string const flat = flattened(path.name);
  for (auto const& [name, layout] : tables()["layouts"].members()) {
    if (any_glob_matches(layout["starts"].texts(), flat)) return name;
  }
  return {};
}

bool is_embedding(module_path const& path) { return any_glob_matches(tables()["embeddings"].texts(), path.name); }

bool is_conv1d(module_path const& path) {
  return any_glob_matches({"*.c_attn", "*.c_proj", "*.c_fc", "*.q_attn"}, path.name);
}

std::string piece::key() const { return path.component + ":" + plain_module_name(path.name); }

std::vector<piece> pieces_of(module_path const& path, std::uint64_t rows) {
  value const& layout = tables()["layouts"][layout_of(path)];
  if (layout.is_null()) return {{path, 0, rows}};
  std::string const flat = renamed(flattened(path.name), layout["renames"].members());
  if (std::string const& name = layout["swapped_halves"][flat].text(); !name.empty())
    return {{{path.component, name, true}, 0, rows / 2, rows / 2}, {{path.component, name, true}, rows / 2, rows / 2}};
  for (auto const& [ending, parts] : layout["splits"].members()) {
    if (!flat.ends_with("_" + ending) || rows % parts.items().size() != 0) continue;
    std::uint64_t const share = rows / parts.items().size();
    std::vector<piece> pieces;
    std::uint64_t first = 0;
    for (value const& part : parts.items()) {
      std::string const name = flat.substr(0, flat.size() - ending.size()) + part.text();
      if (pieces.empty() || pieces.back().path.name != name) pieces.push_back({{path.component, name, true}, first, 0});
      pieces.back().rows += share;
      first += share;
    }
    return pieces;
  }
  return {{{path.component, flat, true}, 0, rows}};
}

std::optional<overlap> overlap_of(piece const& a, piece const& b) {
  std::uint64_t const first = std::max(a.offset, b.offset);
  std::uint64_t const end = std::min(a.offset + a.rows, b.offset + b.rows);
  if (first >= end) return std::nullopt;
  return overlap{a.first_row + first - a.offset, b.first_row + first - b.offset, end - first};
}

std::optional<std::string> with_dots(std::string const& flat) {
  std::vector<std::string> parts;
  for (std::string rest = flat + "_"; !rest.empty(); rest.erase(0, parts.back().size() + 1)) {
    std::string const first = rest.substr(0, rest.find('_'));
    std::string& best = parts.emplace_back(is_number(first) ? first : "");
    for (value const& word : tables()["words"].items()) {
      if (word.text().size() > best.size() && rest.starts_with(word.text() + "_")) best = word.text();
    }
    if (best.empty()) return std::nullopt;
  }
  return join(parts, ".");
}

}  // namespace gpudiff::adapters
