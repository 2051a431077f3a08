#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "formats/checkpoint.hpp"

// Keeps the list of what an input holds beyond the tensors that were read.
namespace gpudiff {

/// Lists the parts, and gives a notice of those that may be weights.
void report_unread(checkpoint& index, std::string const& path, std::vector<unread_part> const& parts,
                   std::string_view remedy, notice_kind kind = notice_kind::oddity);

inline void report_outside_root(checkpoint& index, std::string const& path, std::vector<unread_part> const& parts) {
  report_unread(index, path, parts, "--root selects another part, and `--root .` all of them",
                notice_kind::outside_root);
}

/// The part of dotted names that holds `name` and lies beside `prefix`, which ends in a dot.
std::string part_beside(std::string_view prefix, std::string_view name);

[[noreturn]] void fail_empty_root(std::string const& root, std::vector<unread_part> const& others);

/// Keeps the tensors under the dotted `root`, less that prefix, and lists the rest. An empty root or `.` keeps all.
void select_root(checkpoint& index, std::string const& root);

}  // namespace gpudiff
