#include "models/loaders/live_model.hpp"

#include <algorithm>
#include "core/ranges.hpp"
#include "formats/folders/settings.hpp"
#include "models/views.hpp"

namespace gpudiff {

std::optional<live_model> live_model::of(checkpoint const& index, value const& config) {
  if (config["model_type"].is_null() || index.format == file_format::gguf || is_saved_by_peft(index))
    return std::nullopt;
  std::optional<loader> found = loader::of(config, vector_from(index.tensors, &tensor::name));
  if (!found) return std::nullopt;
  return live_model{index, std::move(*found)};
}

live_model::live_model(checkpoint const& index, loader rules)
    : rules_{std::make_shared<loader const>(std::move(rules))}, placed_{rules_.get(), {}} {
  for (tensor const& entry : index.tensors) {
    auto const holds_it = [&](settings_file const& file) {
      return !file.prefix.empty() && entry.name.starts_with(file.prefix);
    };
    if (std::ranges::any_of(index.settings, holds_it) || rules_->ignores(entry.name)) continue;
    live_place const own = rules_->place_of(entry.name);
    placed_.add(entry, rules_->is_live(own.names[0]) ? own : rules_->loose_place_of(entry.name));
  }
  std::set<std::string> stored;
  for (auto const& [first, group] : placed_.groups) {
    for (std::string const& name : group.place.names) first_names_.emplace(name, first);
    stored.insert(first);
  }
  std::map<std::size_t, std::vector<std::string>> groups;
  for (auto const& [name, number] : rules_->tied_groups(stored)) {
    if (stored.contains(name) || rules_->is_live(name)) groups[number].push_back(name);
  }
  for (auto& [number, group] : groups) {
    auto const filler =
        std::ranges::find_if(group, [&](std::string const& name) { return stored_as(name) != nullptr; });
    if (filler == group.end()) continue;
    for (std::string const& name : group) {
      if (!stored.contains(name)) fillers_.emplace(name, *filler);
    }
    ties_.push_back(std::move(group));
  }
}

std::vector<std::string> live_model::names() const {
  std::vector<std::string> all;
  for (auto const* known : {&first_names_, &fillers_}) {
    for (auto const& [name, unused] : *known) all.push_back(name);
  }
  return all;
}

std::optional<std::string> live_model::find(std::string const& name) const {
  auto const has = [&](std::string const& live) { return first_names_.contains(live) || fillers_.contains(live); };
  if (has(name)) return name;
  live_place const place = rules_->loose_place_of(name);
  return place.conversion == nullptr && has(place.names[0]) ? std::optional{place.names[0]} : std::nullopt;
}

bool live_model::is_tied(std::string const& live) const {
  return std::ranges::any_of(ties_, [&](std::vector<std::string> const& group) { return contains(group, live); });
}

bool live_model::is_filled_by_tie(std::string const& name) const { return fillers_.contains(find(name).value_or("")); }

placed_tensors::group const* live_model::group_of(std::string const& live) const {
  auto const first = first_names_.find(live);
  return first != first_names_.end() ? &placed_.groups.at(first->second) : nullptr;
}

tensor const* live_model::stored_as(std::string const& live) const {
  placed_tensors::group const* const group = group_of(live);
  if (group == nullptr || group->place.conversion != nullptr) return nullptr;
  if (std::vector<tensor const*> const& all = group->inputs[0]; all.size() > 1) {
    // As where a file holds a model and its average under two wrappers.
    auto const namesake = std::ranges::find(all, live, &tensor::name);
    return namesake != all.end() ? *namesake : nullptr;
  }
  return group->inputs[0][0];
}

std::vector<tensor const*> live_model::sources_of(std::string const& live) const {
  std::vector<tensor const*> sources;
  if (placed_tensors::group const* const group = group_of(live);
      group != nullptr && group->place.conversion != nullptr) {
    for (std::vector<tensor const*> const& source : group->inputs) append(sources, source);
  }
  return sources;
}

std::vector<tensor> live_model::convert(placed_tensors::group const& stored) const {
  std::vector<tensor const*> counterparts(stored.place.names.size());
  if (stored.place.conversion->steps()[0]["check_dims"].is_true()) {
    // Experts that may be stored either way round. Live, the model's width is the last axis of the first matrix, and
    // the middle one of the second.
    tensor const* const stack = stored.inputs[0][0];
    auto const width = rules_->config().part("text_config").setting("hidden_size").if_count();
    if (stack->dims.size() != 3 || stack->dims[1] == stack->dims[2]) return {};
    if (stack->dims[stack->name.ends_with("down_proj") ? 1 : 2] == width) counterparts[0] = stack;
  }
  return convert_as_loader(stored.inputs, stored.place, rules_->config(), counterparts);
}

std::optional<tensor> live_model::values_of(std::string const& live) const {
  auto const filler = fillers_.find(live);
  if (tensor const* const plain = stored_as(filler != fillers_.end() ? filler->second : live)) {
    tensor renamed = *plain;
    renamed.name = live;
    return renamed;
  }
  if (sources_of(live).empty()) return std::nullopt;
  for (tensor& view : convert(*group_of(live))) {
    if (view.name == live) return std::move(view);
  }
  return std::nullopt;
}

std::vector<tensor> live_model::stored_form(std::string const& live,
                                            std::map<std::string, tensor> const& changed) const {
  placed_tensors::group const& stored = placed_.groups.at(first_names_.at(live));
  std::vector<tensor> views = convert(stored);
  for (tensor& view : views) {
    tensor const& values = changed.contains(view.name) ? changed.at(view.name) : view;
    view = {{view.name, dtype::f32, view.dims}, converted(values, dtype::f32).where};
  }
  return convert_back(stored.inputs, stored.place, rules_->config(), std::move(views));
}

}  // namespace gpudiff
