#include "formats/torch/read.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "formats/torch/flatten.hpp"
#include "formats/torch/globals.hpp"
#include "formats/torch/rebuild.hpp"

namespace gpudiff::torch {
namespace {

using pickle::item;

item usual_root(container const& file, flattener& walker) {
  for (char const* key : usual_roots) {
    item const found = file.objects.get(file.root, key);
    if (!file.objects.pairs(found).empty() && walker.holds_tensors(found)) return found;
  }
  return file.root;
}

/// Follows a dotted path. A key may itself hold dots.
item named_root(item start, flattener& walker, std::string const& root) {
  for (std::string_view rest = root; !rest.empty();) {
    std::vector<named_item> const children = walker.children(start);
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
    start = best->content;
    rest.remove_prefix(std::min(rest.size(), best->name.size() + 1));
  }
  return start;
}

object scalars_of(container const& file, flattener const& walker) {
  std::vector<named_item> children;
  if (!file.objects.pairs(file.root).empty()) children = walker.children(file.root);
  std::stable_sort(children.begin(), children.end(),
                   [](named_item const& a, named_item const& b) { return a.name < b.name; });
  object metadata;
  for (named_item const& child : children) {
    value scalar = scalar_value(file.objects, child.content);
    if (!scalar.is_null() && (metadata.empty() || (metadata.end() - 1)->key != child.name))
      metadata.add(child.name, std::move(scalar));
  }
  return metadata;
}

}  // namespace

checkpoint read(container const& file, std::string const& path, std::string const& root) {
  checkpoint index;
  index.format = file_format::torch;
  note_foreign_globals(file.objects, path, index);
  flattener walker{file.objects};
  index.metadata = scalars_of(file, walker);
  item const weights = root.empty()  ? usual_root(file, walker)
                       : root == "." ? file.root
                                     : named_root(file.root, walker, root);

  index.has_other_parts = weights.bits != file.root.bits;
  rebuilder builder{file};
  std::vector<std::string> lost;
  for (named_item& found : walker.tensors_below(weights)) {
    try {
      index.tensors.push_back(builder.rebuild(found.content));
    } catch (error const& cause) {
      fail(cause.code(), "tensor '{}': {}", found.name, cause.what());
    }
    if (file.missing_bytes != 0 && builder.last_storage_end() > file.size) lost.push_back("'" + found.name + "'");
    index.tensors.back().name = std::move(found.name);
  }
  if (file.missing_bytes != 0) fail_truncated(file.size, file.size + file.missing_bytes, lost);
  if (index.tensors.empty()) index.warnings.push_back(formatted("{}: no tensors were found in this torch file", path));
  sort_tensors(index);
  return index;
}

}  // namespace gpudiff::torch
