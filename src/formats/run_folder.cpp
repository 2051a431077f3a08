#include "formats/run_folder.hpp"

#include <algorithm>
#include <map>

#include "core/contains.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "formats/folder.hpp"
#include "formats/pipeline.hpp"
#include "formats/training_state.hpp"
#include "io/paths.hpp"

namespace gpudiff {
namespace {

constexpr char const* digits = "0123456789";

/// What the names of one series share: all before the first number. Empty for a name without one.
std::string series_of(std::string const& name) {
  std::size_t const number = checkpoint_stem(name).find_first_of(digits);
  return number == std::string::npos ? "" : name.substr(0, number) + "#";
}

bool is_unfinished_copy(std::string const& name) { return any_glob_matches({".*", "tmp-*", "*.tmp", "*.part"}, name); }

void add_files(store const& files, std::string const& path, int depth, std::vector<std::string>& out) {
  if (!files.is_folder(path)) return out.push_back(path);
  if (depth == 0) return;
  for (std::string const& name : files.list(path)) add_files(files, join_path(path, name), depth - 1, out);
}

}  // namespace

run_listing list_run(store const& files, std::string const& folder) {
  std::vector<std::string> const names = files.list(folder);
  if (!pipeline_index_in(names).empty() || is_save_of_ranks(names)) return {};
  std::map<std::string, std::vector<std::string>> series;
  bool has_numbered_folder = false;
  for (std::string const& name : names) {
    std::string const path = join_path(folder, name);
    bool const is_subfolder = files.is_folder(path);
    if (is_unfinished_copy(name) || is_training_state_file(name) || name == "pytorch_model_fsdp_0") continue;
    if (!(is_subfolder ? !checkpoint_files_under(files, path).empty() : could_be_weights(name))) continue;
    series[series_of(name)].push_back(name);
    has_numbered_folder = has_numbered_folder || (is_subfolder && !series_of(name).empty());
  }
  // A Trainer leaves its final model beside the folders of its checkpoints.
  bool const has_series = has_numbered_folder || std::any_of(series.begin(), series.end(), [](auto const& s) {
                            return !s.first.empty() && s.second.size() > 1;
                          });
  if (!has_series && has_conventional_weights(names)) return {};

  auto longest = series.end();
  for (auto next = series.upper_bound(""); has_series && next != series.end(); ++next) {
    if (longest == series.end() || next->second.size() > longest->second.size()) longest = next;
  }
  run_listing listing;
  for (auto next = series.begin(); next != series.end(); ++next) {
    std::vector<std::string>& list =
        longest == series.end() || next == longest ? listing.checkpoints : listing.left_out;
    list.insert(list.end(), next->second.begin(), next->second.end());
  }
  // A folder of the series that has no weights, yet or any more, is a checkpoint too.
  for (std::string const& name : names) {
    bool const belongs = longest != series.end() && series_of(name) == longest->first && !is_unfinished_copy(name) &&
                         files.is_folder(join_path(folder, name));
    if (belongs && !contains(longest->second, name)) listing.checkpoints.push_back(name);
  }
  sort_naturally(listing.checkpoints);
  return listing;
}

std::vector<std::string> files_under(store const& files, std::string const& path) {
  std::vector<std::string> found;
  add_files(files, path, 2, found);
  return found;
}

std::vector<std::string> checkpoint_files_under(store const& files, std::string const& path) {
  if (!files.is_folder(path)) return {path};
  std::vector<std::string> found;
  try {
    add_files(files, path, 3, found);
  } catch (error const&) {
    return {};
  }
  std::erase_if(found, [](std::string const& file) {
    return !has_checkpoint_extension(file) && !any_glob_matches({"*.distcp", "*.metadata", "*.index.json"}, file);
  });
  return found;
}

std::string optimizer_beside(store const& files, std::string const& checkpoint_path) {
  for (char const* name : {"optimizer.pt", "optimizer.bin", "optimizer_0"}) {
    if (files.is_folder(checkpoint_path) && files.status(join_path(checkpoint_path, name)))
      return join_path(checkpoint_path, name);
  }
  return {};
}

}  // namespace gpudiff
