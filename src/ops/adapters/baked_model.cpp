#include "ops/adapters/baked_model.hpp"

#include "core/ranges.hpp"
#include "core/text.hpp"
#include "engine/measures/difference.hpp"
#include "formats/folders/vocabulary.hpp"
#include "models/names.hpp"
#include "models/pair_models.hpp"
#include "models/settings/tokenizer.hpp"

namespace gpudiff {
namespace {

/// What the base must store so that its loader makes the `changed` tensors of it, by name.
std::map<std::string, tensor> stored_forms(live_model const& live, std::map<std::string, tensor> const& changed) {
  std::map<std::string, tensor> stored;
  for (auto const& [name, values] : changed) {
    std::optional<tensor> const before = live.values_of(name);
    if (!before || before->dims != values.dims)
      fail(errc::unsupported, "'{}' cannot be put back into the form that the base stores it in", name);
    for (tensor const& part : live.stored_form(name, changed)) stored.emplace(part.name, part);
  }
  return stored;
}

}  // namespace

std::optional<adapters::adapter> adapter_in(op_context& context, model const& input) {
  std::optional<adapters::adapter> found =
      with_context(input.path, [&] { return adapters::read_adapter(*input.index, input.tensors); });
  if (!found) return found;
  for (std::string const& warning : found->warnings) context.warn(input.path + ": " + warning);
  return found;
}

void require_usable(op_context& context, adapters::adapter const& updates, std::string const& path) {
  updates.require_understood(path);
  if (!updates.lacks_its_config) return;
  context.refuse(guard::default_scale, path + ": its scale is in adapter_config.json, which is missing",
                 "put that beside it, or give {} to take the scale as 1");
}

std::vector<side_file> tokenizer_of_adapter(op_context& context, model const& input, adapters::adapter const& updates) {
  bool const has_rows = !updates.tokens.empty() ||
                        std::ranges::any_of(updates.replacements, is_head_or_embedding, &adapters::replacement::name);
  if (!has_rows || input.index->settings.empty()) return {};
  std::vector<side_file> files = context.open_side_files(input, belongs_to_tokenizer);
  return name_of_vocabulary(files).empty() ? std::vector<side_file>{} : files;
}

baked_model::baked_model(op_context& context, model const& base, std::string const& path, adapters::adapter updates,
                         double strength)
    : host_{context.runner().host()}, updates_{std::move(updates)}, strength_{strength} {
  require_usable(context, updates_, path);
  start_.format = base.index->format;
  start_.tensors = base.index->tensors;
  start_.settings = base.index->settings;
  fill_ties();
  take_replacements(context, base, path);
  with_context(path + " on " + base.path, [&] { take_trained_tokens(); });
  place_modules(context, base, path);
  std::map<std::string, tensor> converted_back =
      with_context(path + " on " + base.path, [&] { return bake_converted(); });
  for (tensor const& entry : start_.tensors) {
    tensor const* const original = base.index->find(entry.name);
    bool const is_replaced = original == nullptr || identity_of(*original) != identity_of(entry);
    baked_tensor& baked = tensors_.emplace_back(baked_tensor{original, is_replaced ? &entry : original});
    auto const converted = converted_back.find(entry.name);
    if (converted == converted_back.end() && !placed_.by_tensor.contains(&entry)) continue;
    if (!entry.is_understood())
      fail(errc::unsupported, "{}: tensor '{}' is quantized in a way that cannot be decoded", base.path, entry.name);
    baked.start = &entry;
    baked.result = &views_.emplace_back(converted != converted_back.end() ? converted->second : fresh_view_of(baked));
  }
  with_context(path + " on " + base.path, [&] { keep_ties_if_equal(context.runner()); });
}

tensor baked_model::fresh_view_of(baked_tensor const& entry) const {
  auto const own = placed_.by_tensor.find(entry.start);
  return own != placed_.by_tensor.end() ? adapters::with_updates(host_, *entry.start, own->second, strength_)
                                        : *entry.result;
}

/// PEFT treats each module by itself, so an adapter may change one of two tied tensors alone.
void baked_model::fill_ties() {
  value const config = start_.settings_in("config.json");
  live_ = live_model::of(start_, config);
  if (!live_) return;
  std::vector<tensor> copies;
  for (std::vector<std::string> const& group : live_->ties()) {
    for (std::string const& name : group) {
      if (live_->is_filled_by_tie(name)) copies.push_back(live_->values_of(name).value());
    }
  }
  filled_ = vector_from(copies, &tensor::name);
  append(start_.tensors, copies);
  sort_tensors(start_);
  live_ = live_model::of(start_, config);
}

std::vector<std::size_t> baked_model::places_of(std::string const& name, bool shared) const {
  std::optional<std::string> const own = live_ ? live_->find(name) : std::nullopt;
  if (!live_ || !own) {
    tensor const asked{{name, {}, {}}, {}};
    pairing const found =
        pair_models({.tensors = all_tensors(start_)}, {.tensors = {&asked}}, {pairing_depth::spellings});
    return vector_from(
        found.pairs, [&](tensor_pair const& pair) { return static_cast<std::size_t>(pair.a - start_.tensors.data()); });
  }
  std::vector<std::string> names{*own};
  for (std::vector<std::string> const& group : live_->ties()) {
    if (shared && contains(group, *own)) names = group;
  }
  std::vector<std::size_t> places;
  for (std::string const& one : names) {
    if (tensor const* const stored = live_->stored_as(one))
      places.push_back(static_cast<std::size_t>(stored - start_.tensors.data()));
  }
  return places;
}

void baked_model::take_replacements(op_context& context, model const& base, std::string const& path) {
  auto const replace = [&](tensor const& own, tensor const& given) {
    start_.tensors[static_cast<std::size_t>(&own - start_.tensors.data())] = {{own.name, given.type, given.dims},
                                                                              given.where};
  };
  checkpoint unknown;
  std::map<std::string, tensor> of_converted;
  // A module's own copy goes over what it shares.
  for (bool const shared : {true, false}) {
    for (auto const& [name, values, is_shared] : updates_.replacements) {
      std::optional<std::string> const live = live_ ? live_->find(name) : std::nullopt;
      if (shared && (!live || !(is_shared || updates_.settings->keeps_ties()))) continue;
      if (!live_ || !live) {
        unknown.tensors.push_back({{name, values->type, values->dims}, values->where});
      } else if (!live_->sources_of(*live).empty()) {
        of_converted.emplace(*live, *values);
      } else if (shared || !is_shared) {
        for (std::size_t const place : places_of(name, shared)) replace(start_.tensors[place], *values);
      }
    }
  }
  if (live_) {
    for (auto const& [name, stored] : stored_forms(*live_, of_converted)) replace(*start_.find(name), stored);
  }
  with_context(path, [&] { sort_tensors(unknown); });
  pairing const places =
      pair_models({.tensors = all_tensors(start_)}, {.tensors = all_tensors(unknown)}, {pairing_depth::spellings});
  for (tensor_pair const& pair : places.pairs) replace(*pair.a, *pair.b);
  for (tensor const* given : places.only_in_b) start_.tensors.push_back(*given);
  sort_tensors(start_);
  if (live_) live_ = live_model::of(start_, start_.settings_in("config.json"));
  if (!places.only_in_b.empty())
    context.warn(formatted("{}: it adds {}, which {} lacks", path, join_some(names_of(places.only_in_b)), base.path));
  if (strength_ != 1 && (!updates_.replacements.empty() || !updates_.tokens.empty()))
    context.warn(formatted("{}: the scale does not apply to the tensors and rows that it replaces whole", path));
}

/// A tied tensor takes the same rows, unless it has its own.
void baked_model::take_trained_tokens() {
  std::map<std::size_t, adapters::trained_rows const*> chosen;
  for (bool const shared : {true, false}) {
    for (adapters::trained_rows const& given : updates_.tokens) {
      std::vector<std::size_t> const places = places_of(given.name, shared);
      if (places.empty()) fail(errc::refused, "the base lacks '{}', whose tokens were trained", given.name);
      for (std::size_t const place : places) chosen[place] = &given;
    }
  }
  for (auto const& [place, given] : chosen) start_.tensors[place] = adapters::with_rows(start_.tensors[place], *given);
}

void baked_model::place_modules(op_context& context, model const& base, std::string const& path) {
  with_context(path + " on " + base.path, [&] {
    by_live_names_ = adapters::place_by_live_names(updates_, start_, live_ ? &*live_ : nullptr);
    placed_ = adapters::place_adapter(updates_, start_);
  });
  for (auto const& [entry, placements] : by_live_names_.in_stored) append(placed_.by_tensor[entry], placements);
  if (updates_.settings->keeps_ties()) share_tied_updates();
  if (placed_.missing.empty()) return;
  std::string const problem = formatted("{}: {} lacks {}: {}", path, base.path,
                                        counted(placed_.missing.size(), "module"), join_some(placed_.missing));
  if (placed_.by_tensor.empty() && by_live_names_.in_converted.empty())
    fail(errc::refused, "{}; it is for another base", problem);
  context.refuse(guard::wrong_base, problem, "give the base that it was trained on, or {} to do without them");
}

void baked_model::share_tied_updates() {
  for (auto const& [entry, placements] : std::map{placed_.by_tensor}) {
    if (!placements[0].module->is_embedding) continue;
    for (std::size_t const place : places_of(entry->name, /*shared=*/true))
      placed_.by_tensor.try_emplace(&start_.tensors[place], placements);
  }
}

std::map<std::string, tensor> baked_model::bake_converted() {
  if (!live_) return {};
  std::map<std::string, tensor> changed;
  for (auto const& [name, placements] : by_live_names_.in_converted)
    changed.emplace(name, adapters::with_updates(host_, live_->values_of(name).value(), placements, strength_));
  std::map<std::string, tensor> stored = stored_forms(*live_, changed);
  for (auto const& [name, unused] : stored) {
    if (placed_.by_tensor.contains(start_.find(name)))
      fail(errc::refused, "it changes '{}' both as it is stored and as it is loaded", name);
  }
  return stored;
}

/// One flag in the config ties all of them or none, so then every tied name needs a tensor.
void baked_model::keep_ties_if_equal(engine& runner) {
  if (!live_) return;
  auto const baked = [&](std::string const& name) -> baked_tensor const& {
    return tensors_[static_cast<std::size_t>(live_->stored_as(name) - start_.tensors.data())];
  };
  for (std::string const& name : live_->rules().has_ties_by_pattern() ? live_->names() : std::vector<std::string>{}) {
    if (live_->stored_as(name) != nullptr && baked(name).result != baked(name).original &&
        live_->rules().is_tied_by_pattern(name))
      fail(errc::unsupported,
           "it changes '{}', which the loader ties to tensors whose names only the model's code knows", name);
  }
  for (std::vector<std::string> const& group : live_->ties()) {
    for (std::string const& name : group) {
      if (live_->stored_as(name) == nullptr || live_->stored_as(group[0]) == nullptr) continue;
      if (!have_equal_values(runner, *baked(group[0]).result, *baked(name).result)) return;
    }
  }
  std::erase_if(tensors_, [&](baked_tensor const& entry) { return contains(filled_, entry.result->name); });
}

}  // namespace gpudiff
