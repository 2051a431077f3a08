#include "formats/folders/find_models.hpp"

#include <set>

#include "core/ranges.hpp"
#include "formats/checkpoint_files.hpp"
#include "formats/containers.hpp"
#include "formats/folders/folder.hpp"
#include "formats/folders/modules.hpp"
#include "formats/folders/pipeline.hpp"
#include "formats/training_state.hpp"
#include "io/paths.hpp"

namespace gpudiff {
namespace {

class model_finder {
 public:
  model_finder(store const& files, std::function<std::string(std::string const&)> const& resolve)
      : files_{files}, resolve_{resolve} {}

  void visit_input(std::string const& path) {
    std::size_t const before = found.size();
    has_met_again_ = false;
    visit(path);
    // Opening a folder without models says what it holds.
    if (found.size() == before && !has_met_again_) found.push_back(path);
  }

  std::vector<std::string> found;

 private:
  void visit(std::string const& path) {
    std::string const place = resolve_(path);
    // A link may lead to a model that was met before, or in a circle.
    if (!seen_.insert(canonical_path(place)).second) {
      has_met_again_ = true;
      return;
    }
    try {
      if (files_.is_folder(place)) return visit_folder(path, place);
    } catch (error const& cause) {
      if (cause.code() == errc::interrupted) throw;
    }
    found.push_back(path);
  }

  void visit_folder(std::string const& path, std::string const& place) {
    std::vector<std::string> const names = files_.list(place);
    if (!pipeline_index_in(names).empty() || contains(names, modules_index)) return found.push_back(path);
    std::optional<checkpoint_part> own;
    try {
      own = own_weights_of(files_, place);
    } catch (error const& cause) {
      if (cause.code() != errc::usage) throw;  // Else it holds several.
    }
    bool const is_model = own && stands_for_folder(*own, place, names);
    if (is_model) found.push_back(path);
    if (is_model && own->layout != part_layout::file) return;
    for (std::string const& name : names) {
      std::string const inner = join_path(place, name);
      if (name.starts_with('.') || is_optimizer_file(name) || (is_model && holds(inner, own->path))) continue;
      if (files_.is_folder(inner) ? !is_model || has_conventional_weights(files_.list(inner))
                                  : is_model_file(inner, is_model))
        visit(join_path(path, name));
    }
  }

  /// A lone file stands for its folder only beside a config, and a run's newest save is just one of its saves.
  static bool stands_for_folder(checkpoint_part const& own, std::string const& place,
                                std::vector<std::string> const& names) {
    bool const is_direct = own.path == join_path(place, file_name_of(own.path));
    if (!is_direct && (contains(names, "latest") || contains(names, "latest_checkpointed_iteration.txt"))) return false;
    return own.layout != part_layout::file || has_conventional_weights(names) || contains(names, "config.json") ||
           contains(names, "adapter_config.json") || !is_direct;
  }

  /// Beside a model's own weights, those in the loaders' other formats are the same model.
  static bool is_model_file(std::string const& path, bool is_beside_model) {
    std::string const name = file_name_of(path);
    if (is_beside_model) return could_be_weights(name) && !checkpoint_part{"", path}.settings_folder();
    return could_be_weights(name) || (is_export_name(name) && !is_training_state_file(name));
  }

  store const& files_;
  std::function<std::string(std::string const&)> const& resolve_;
  std::set<std::string> seen_;
  bool has_met_again_ = false;
};

}  // namespace

std::vector<std::string> find_models(store const& files, std::span<std::string const> paths,
                                     std::function<std::string(std::string const&)> const& resolve) {
  model_finder finder{files, resolve};
  for (std::string const& path : paths) finder.visit_input(path);
  return std::move(finder.found);
}

}  // namespace gpudiff
