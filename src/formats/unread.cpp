#include "formats/unread.hpp"

#include <algorithm>

#include "core/ranges.hpp"
#include "core/text.hpp"

namespace gpudiff {

void report_unread(checkpoint& index, std::string const& path, std::vector<unread_part> const& parts,
                   std::string_view remedy, notice_kind kind) {
  list_unread(index, parts);
  std::vector<std::string> names;
  for (unread_part const& part : parts) {
    if (part.may_be_weights) names.push_back("'" + part.name + "'");
  }
  if (names.empty()) return;
  sort_naturally(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  index.notices.push_back({path,
                           formatted("{} {} not read, and may hold weights; {}", join_some(names, 6),
                                     names.size() == 1 ? "was" : "were", remedy),
                           kind});
}

std::string part_beside(std::string_view prefix, std::string_view name) {
  auto const common = std::mismatch(prefix.begin(), prefix.end(), name.begin(), name.end()).first - prefix.begin();
  return std::string{name.substr(0, name.find('.', static_cast<std::size_t>(common)))};
}

void fail_empty_root(std::string const& root, std::vector<unread_part> const& others) {
  std::vector<std::string> keys = vector_from(others, &unread_part::name);
  sort_naturally(keys);
  keys.erase(std::unique(keys.begin(), keys.end()), keys.end());
  fail(errc::usage, "--root '{}': there are no tensors under it; the keys with tensors are {}", root,
       keys.empty() ? "none" : join_some(keys, 10));
}

void select_root(checkpoint& index, std::string const& root) {
  if (root.empty() || root == ".") return;
  std::string const prefix = root + ".";
  std::vector<tensor> kept;
  std::vector<unread_part> others;
  for (tensor& entry : index.tensors) {
    if (entry.name.starts_with(prefix)) {
      entry.name.erase(0, prefix.size());
      kept.push_back(std::move(entry));
    } else {
      others.push_back({part_beside(prefix, entry.name), false});
    }
  }
  if (kept.empty()) {
    fail_empty_root(root, others);
  }
  index.tensors = std::move(kept);
  index.has_other_parts = true;
  list_unread(index, others);
  sort_tensors(index);
}

}  // namespace gpudiff
