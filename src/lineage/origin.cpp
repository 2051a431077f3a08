#include "lineage/origin.hpp"

#include <algorithm>

#include "audit/progress.hpp"
#include "audit/runs/series_name.hpp"
#include "core/json.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "formats/delta_keys.hpp"
#include "formats/folders/folder.hpp"
#include "io/paths.hpp"

namespace gpudiff::lineage {
namespace {

/// The values of `base_model` in a model card's front matter, as the hub's library writes it: one name, or a list.
std::vector<std::string> bases_on_card(std::string const& card) {
  std::vector<std::string> names;
  std::vector<std::string> const lines = split(card, '\n');
  if (lines.empty() || trimmed(lines[0]) != "---") return names;
  bool is_in_list = false;
  for (std::string const& line : std::span{lines}.subspan(1)) {
    std::string_view text = trimmed(line);
    if (text == "---") break;
    is_in_list = line.starts_with("base_model:") || (is_in_list && text.starts_with("- "));
    if (!is_in_list) continue;
    std::string list{text.substr(text.find(text.starts_with('-') ? ' ' : ':') + 1)};
    std::erase_if(list, [](char c) { return contains("[]\"'", c); });
    for (std::string const& name : split(list, ',')) names.emplace_back(trimmed(name));
  }
  return names;
}

template <typename Read>
void ignoring_damage(Read const& read) {
  try {
    read();
  } catch (error const& cause) {
    if (cause.code() == errc::interrupted) throw;
  }
}

/// Less a hub revision, and with the repository in place of a snapshot in the hub's cache.
std::vector<std::string> parts_of_name(std::string const& name) {
  std::vector<std::string> parts = split(lower_case(name), '/');
  std::erase_if(parts, [](std::string const& part) { return part.empty() || part == "." || part == ".."; });
  if (parts.size() > 2 && parts[parts.size() - 2] == "snapshots") parts.resize(parts.size() - 2);
  if (parts.empty()) return parts;
  if (parts.back().starts_with("models--")) return split(replace_all(parts.back().substr(8), "--", "/"), '/');
  parts.back() = checkpoint_stem(parts.back().substr(0, parts.back().find('@')));
  return parts;
}

}  // namespace

origin read_origin(store const& files, std::string const& path, std::shared_ptr<checkpoint const> const& shared) {
  checkpoint const& index = *shared;
  constexpr std::uint64_t card_bytes = 16 << 10;
  origin found;
  auto const add = [&](std::string const& name, char const* place) {
    if (!name.empty()) found.bases.push_back({name, place});
  };
  add(index.settings_in("config.json")["_name_or_path"].text(), "config.json's _name_or_path");
  for (member const& entry : index.metadata) {
    if (glob_matches("general.base_model.*.repo_url", entry.key)) add(entry.content.text(), "general.base_model");
  }
  ignoring_damage([&] {
    std::string const card = join_path(path, "README.md");
    if (!files.is_folder(path) || !files.status(card)) return;
    auto const file = files.open(card);
    for (std::string const& name : bases_on_card(whole_file(file).read(0, std::min(file->size(), card_bytes))))
      add(name, "README.md's base_model");
  });
  ignoring_damage([&] {
    if (names_a_step(file_name_of(path))) found.step = audit::recorded_progress(files, path, {&shared, 1}, {}).step;
  });
  ignoring_damage([&] {
    if (std::string const& text = index.metadata[merge_key].text(); !text.empty()) found.merge = parse_json(text);
  });
  return found;
}

bool is_named_by(std::string const& path, std::string const& name) {
  std::vector<std::string> const own = parts_of_name(path);
  std::vector<std::string> const named = parts_of_name(name);
  if (own.empty() || named.empty() || own.back() != named.back()) return false;
  // Every run has a checkpoint-500, so such a name needs its folder too.
  return !names_a_step(own.back()) ||
         (own.size() > 1 && named.size() > 1 && own[own.size() - 2] == named[named.size() - 2]);
}

bool is_earlier_save(std::string const& earlier_path, origin const& earlier, std::string const& later_path,
                     origin const& later) {
  std::string const first = file_name_of(earlier_path);
  std::string const second = file_name_of(later_path);
  return earlier.step && later.step && earlier.step < later.step && parent_of(earlier_path) == parent_of(later_path) &&
         pattern_of(first) == pattern_of(second);
}

}  // namespace gpudiff::lineage
