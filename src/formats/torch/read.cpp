#include "formats/torch/read.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "formats/torch/coverage.hpp"
#include "formats/torch/flatten.hpp"
#include "formats/torch/globals.hpp"
#include "formats/torch/rebuild.hpp"
#include "formats/torch/trainer_numbers.hpp"
#include "formats/training_state.hpp"
#include "formats/unread.hpp"

namespace gpudiff::torch {
namespace {

using pickle::item;

/// The part of a file to read, and those that were passed on the way to it.
struct chosen_root {
  item content;
  std::vector<named_item> others{};

  void step_into(std::vector<named_item> const& children, named_item const& next, std::string_view path) {
    for (named_item const& child : children) {
      if (&child != &next && child.content.is_container())
        others.push_back({std::string{path} + child.name, child.content});
    }
    content = next.content;
  }
};

chosen_root usual_root(item start, flattener& walker, std::span<char const* const> usual) {
  chosen_root chosen{start};
  if (!walker.is_filled_mapping(start)) return chosen;
  std::vector<named_item> const children = walker.children(start);
  for (char const* key : usual) {
    auto const found = std::ranges::find(children, key, &named_item::name);
    if (found == children.end() || !walker.is_filled_mapping(found->content) || !walker.holds_tensors(found->content))
      continue;
    chosen.step_into(children, *found, "");
    break;
  }
  return chosen;
}

/// Follows a dotted path. A key may itself hold dots.
chosen_root named_root(item start, flattener& walker, std::string_view root) {
  chosen_root chosen{start};
  for (std::string_view rest = root; !rest.empty();) {
    std::vector<named_item> const children = walker.children(chosen.content);
    named_item const* best = nullptr;
    for (named_item const& child : children) {
      bool const leads = rest == child.name || rest.starts_with(child.name + ".");
      if (leads && (best == nullptr || child.name.size() > best->name.size())) best = &child;
    }
    if (best == nullptr || !walker.holds_tensors(best->content)) {
      std::vector<std::string> keys;
      for (named_item const& child : children) {
        if (walker.holds_tensors(child.content)) keys.push_back(child.name);
      }
      fail(errc::usage, "--root '{}': there are no tensors under '{}'; the keys with tensors are {}", root, rest,
           keys.empty() ? "none" : join_some(keys, 10));
    }
    chosen.step_into(children, *best, root.substr(0, root.size() - rest.size()));
    rest.remove_prefix(std::min(rest.size(), best->name.size() + 1));
  }
  return chosen;
}

class file_reader {
 public:
  file_reader(container const& file, std::string const& path)
      : file_{file}, path_{path}, walker_{file.objects}, builder_{file}, covered_{file, walker_} {}

  rank_contents read(std::string const& root, std::span<char const* const> usual) {
    checkpoint& index = result_.index;
    index.format = file_format::torch;
    note_foreign_globals(file_.objects, path_, index);
    index.metadata = scalars_in(file_.objects, file_.root);
    note_trainer_numbers(file_.objects, file_.root, index);
    chosen_root const chosen = root.empty()  ? usual_root(file_.root, walker_, usual)
                               : root == "." ? chosen_root{file_.root}
                                             : named_root(file_.root, walker_, root);
    index.has_other_parts = chosen.content.bits != file_.root.bits;
    for (named_item& found : walker_.tensors_below(chosen.content)) add_tensor(found);
    if (file_.missing_bytes != 0) fail_truncated(file_.size, file_.size + file_.missing_bytes, lost_);
    if (index.tensors.empty() && result_.distributed.empty())
      index.notices.push_back({path_, "no tensors were found in this torch file"});
    sort_tensors(index);
    note_the_rest(chosen, !root.empty() && root != ".");
    return std::move(result_);
  }

 private:
  void add_tensor(named_item& found) {
    covered_.account_for(found.content);
    bool const is_extra = found.is_in_object || is_numpy_array(file_.objects, found.content);
    tensor_header* added = nullptr;
    try {
      if (is_distributed(file_.objects, found.content)) {
        added = &result_.distributed.emplace_back(rebuild_distributed(file_.objects, builder_, found.content));
      } else {
        added = &result_.index.tensors.emplace_back(builder_.rebuild(found.content));
      }
    } catch (error const& cause) {
      // An oddity among the things that were pickled along does not cost the user the weights.
      if (!is_extra || cause.code() != errc::unsupported)
        fail(cause.code(), "tensor '{}': {}", found.name, cause.what());
      if (unsupported_.empty()) first_cause_ = formatted("'{}': {}", found.name, cause.what());
      return unsupported_.push_back({found.name, !is_optimizer_state(found.name) && !is_bookkeeping(found.name)});
    }
    if (file_.missing_bytes != 0 && builder_.last_storage_end() > file_.size) lost_.push_back("'" + found.name + "'");
    added->name = std::move(found.name);
    added->is_pickled_extra = is_extra;
  }

  /// A part that cannot be flattened has none by name, and is found by its storages.
  std::vector<named_item> tensors_if_sound(item part) {
    try {
      return walker_.tensors_below(part);
    } catch (error const&) {
      return {};
    }
  }

  void note_the_rest(chosen_root const& chosen, bool is_root_given) {
    std::vector<unread_part> parts;
    for (named_item const& part : chosen.others) {
      std::vector<named_item> const tensors = tensors_if_sound(part.content);
      for (named_item const& found : tensors) covered_.account_for(found.content);
      bool const has_weights = std::ranges::any_of(tensors, [&](named_item const& found) {
        return !is_training_state(found.name.empty() ? part.name : part.name + "." + found.name);
      });
      if (!tensors.empty()) parts.push_back({part.name, has_weights && !is_root_given});
    }
    std::vector<unread_part> unnamed = covered_.claim_rest(chosen.content);
    for (named_item const& part : chosen.others) {
      if (!covered_.claim_rest(part.content).empty())
        parts.push_back({part.name, !is_root_given && !is_training_state(part.name + ".")});
    }
    std::vector<unread_part> outside = covered_.claim_rest(file_.root);
    for (unread_part& orphan : covered_.orphans()) outside.push_back(std::move(orphan));
    for (unread_part const& part : outside) unnamed.push_back({part.name, part.may_be_weights && !is_root_given});

    report_outside_root(result_.index, path_, parts);
    report_unread(result_.index, path_, unsupported_, first_cause_);
    report_unread(result_.index, path_, unnamed, "no key leads there, so save such tensors in a state dict");
  }

  container const& file_;
  std::string const& path_;
  flattener walker_;
  rebuilder builder_;
  coverage covered_;
  rank_contents result_;
  std::vector<std::string> lost_;
  std::vector<unread_part> unsupported_;
  std::string first_cause_;
};

}  // namespace

object scalars_in(pickle::heap const& objects, item parent) {
  flattener const walker{objects};
  std::vector<named_item> children;
  if (walker.is_filled_mapping(parent) ||
      (!objects.pairs(objects.state_of(parent)).empty() && !objects.function_of(parent).starts_with("__torch__."))) {
    children = walker.children(parent);
  }
  std::erase_if(children, [&](named_item const& child) { return scalar_value(objects, child.content).is_null(); });
  std::ranges::stable_sort(children, [](named_item const& a, named_item const& b) { return a.name < b.name; });
  object metadata;
  for (named_item const& child : children) {
    if (metadata.empty() || (metadata.end() - 1)->key != child.name)
      metadata.add(child.name, scalar_value(objects, child.content));
  }
  return metadata;
}

rank_contents read_rank(container const& file, std::string const& path, std::string const& root,
                        std::span<char const* const> usual) {
  return file_reader{file, path}.read(root, usual);
}

checkpoint as_whole(rank_contents contents) {
  if (contents.distributed.empty()) return std::move(contents.index);
  for (distributed_tensor& entry : contents.distributed) {
    std::uint64_t held = 0;
    for (tensor_box const& piece : entry.pieces) held += element_count(piece.dims);
    if (held < entry.count() && entry.ranks > 1) {
      fail(errc::unsupported,
           "tensor '{}': this file has only one rank's part of it; put the files of all {} ranks in one folder, "
           "with names that differ as rank_0 and rank_1 do",
           entry.name, entry.ranks);
    }
    contents.index.tensors.push_back(join_pieces(std::move(entry)));
  }
  sort_tensors(contents.index);
  return std::move(contents.index);
}

void drop_listed_aliases(container const& file, checkpoint& index) {
  if (!file.objects.function_of(file.root).starts_with("__torch__.")) return;
  auto const is_listed = [](tensor const& entry) { return is_number(entry.name.substr(entry.name.rfind('.') + 1)); };
  std::set<tensor_identity> named;
  for (tensor const& entry : index.tensors) {
    if (!is_listed(entry)) named.insert(identity_of(entry));
  }
  index.differs_as_stored = std::erase_if(index.tensors, [&](tensor const& entry) {
                              return is_listed(entry) && named.contains(identity_of(entry));
                            }) != 0;
}

}  // namespace gpudiff::torch
