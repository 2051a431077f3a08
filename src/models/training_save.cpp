#include "models/training_save.hpp"

#include <algorithm>
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "formats/torch/read.hpp"
#include "formats/training_state.hpp"

namespace gpudiff {
namespace {

bool is_trainers_own(tensor const* entry) {
  // A model may have a module called `opt`.
  if (entry->name.ends_with(".weight") || entry->name.ends_with(".bias")) return false;
  tensor_role const role = role_of(*entry);
  return role == tensor_role::optimizer_state || role == tensor_role::bookkeeping;
}

bool may_be_training_save(model const& save) {
  return save.stored->format == file_format::dcp || save.stored->format == file_format::torch;
}

/// The keys up to the first that readers would take for the model, if that is not the outermost.
std::string root_in(std::string const& name) {
  std::vector<std::string> keys = split(name, '.');
  auto const root = std::find_if(keys.begin(), keys.end() - 1,
                                 [](std::string const& key) { return contains(torch::usual_roots, key); });
  return root == keys.begin() || root == keys.end() - 1 ? "" : join({keys.begin(), root + 1}, ".");
}

}  // namespace

std::string nested_root_of(model const& save) {
  bool const is_dcp = save.stored->format == file_format::dcp;
  if (save.stored->has_other_parts || !may_be_training_save(save)) return {};
  std::vector<tensor const*> rest = all_tensors(*save.stored);
  bool const has_state = std::erase_if(rest, is_trainers_own) != 0;
  // A model's own names may hold `model` too, so the outermost counts.
  std::string root;
  for (tensor const* entry : rest) {
    std::string own = root_in(entry->name);
    if (root.empty() || (!own.empty() && std::ranges::count(own, '.') < std::ranges::count(root, '.')))
      root = std::move(own);
  }
  // PyTorch's recipe for distributed saves puts everything under `app`, with or without an optimizer.
  if (root.empty() || (!has_state && !(is_dcp && root.starts_with("app.")))) return {};
  std::size_t const parent = root.rfind('.') + 1;
  for (tensor const* entry : rest) {
    bool const is_beside = entry->name.starts_with(root.substr(0, parent));
    if (entry->name.starts_with(root + ".") || is_training_state(entry->name.substr(is_beside ? parent : 0))) continue;
    fail(errc::usage, "{}: this training save holds '{}' beside {}; give --root {} for that model, or --root . for all",
         save.path, entry->name, root, root);
  }
  return root;
}

std::vector<std::string> leave_out_training_state(model& save) {
  std::vector<std::string> names;
  if (!may_be_training_save(save) || std::ranges::all_of(save.tensors, is_trainers_own)) return names;
  for (tensor const* entry : save.tensors) {
    if (is_trainers_own(entry)) names.push_back(entry->name);
  }
  std::erase_if(save.tensors, is_trainers_own);
  return names;
}

}  // namespace gpudiff
