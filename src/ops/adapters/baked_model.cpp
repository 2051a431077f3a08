#include "ops/adapters/baked_model.hpp"

#include "core/text.hpp"
#include "models/pair_models.hpp"

namespace gpudiff {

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

baked_model::baked_model(op_context& context, model const& base, std::string const& path, adapters::adapter updates,
                         double strength)
    : host_{context.runner().host()}, updates_{std::move(updates)}, strength_{strength} {
  require_usable(context, updates_, path);
  take_replacements(context, base, path);
  placed_ = with_context(path + " on " + base.path, [&] { return adapters::place_adapter(updates_, start_); });
  if (!placed_.missing.empty()) {
    std::string const problem = formatted("{}: {} lacks {}: {}", path, base.path,
                                          counted(placed_.missing.size(), "module"), join_some(placed_.missing));
    if (placed_.by_tensor.empty()) fail(errc::refused, "{}; it is for another base", problem);
    context.refuse(guard::wrong_base, problem, "give the base that it was trained on, or {} to do without them");
  }
  for (tensor const& entry : start_.tensors) {
    tensor const* const original = base.index->find(entry.name);
    bool const is_replaced = original == nullptr || identity_of(*original) != identity_of(entry);
    baked_tensor& baked = tensors_.emplace_back(baked_tensor{original, is_replaced ? &entry : original});
    if (!placed_.by_tensor.contains(&entry)) continue;
    if (!entry.is_understood())
      fail(errc::unsupported, "{}: tensor '{}' is quantized in a way that cannot be decoded", base.path, entry.name);
    baked.start = &entry;
    baked.result = &views_.emplace_back(fresh_view_of(baked));
  }
}

tensor baked_model::fresh_view_of(baked_tensor const& entry) const {
  return adapters::with_updates(host_, *entry.start, placed_.by_tensor.at(entry.start), strength_);
}

void baked_model::take_replacements(op_context& context, model const& base, std::string const& path) {
  start_.tensors = base.index->tensors;
  start_.settings = base.index->settings;
  checkpoint whole;
  for (auto const& [name, values] : updates_.replacements)
    whole.tensors.push_back({{name, values->type, values->dims}, values->where});
  with_context(path, [&] { sort_tensors(whole); });
  pairing const places =
      pair_models({.tensors = all_tensors(*base.index)}, {.tensors = all_tensors(whole)}, {pairing_depth::spellings});
  for (auto const& [own, given, is_ignored] : places.pairs)
    start_.tensors[static_cast<std::size_t>(own - base.index->tensors.data())] = {{own->name, given->type, given->dims},
                                                                                  given->where};
  for (tensor const* given : places.only_in_b) start_.tensors.push_back(*given);
  std::vector<std::string> const added = names_of(places.only_in_b);
  sort_tensors(start_);
  if (!added.empty()) context.warn(formatted("{}: it adds {}, which {} lacks", path, join_some(added), base.path));
  if (strength_ != 1 && !updates_.replacements.empty())
    context.warn(formatted("{}: the scale does not apply to the tensors that it replaces whole", path));
}

}  // namespace gpudiff
