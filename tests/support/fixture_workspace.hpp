#pragma once

#include "formats/open.hpp"
#include "tests/support/source_tree.hpp"
#include "tests/support/workspace.hpp"

namespace gpudiff {

/// A workspace that starts as a copy of one folder of tests/fixtures, and opens checkpoints without running an op.
class fixture_workspace : public workspace {
 protected:
  explicit fixture_workspace(std::string const& folder) {
    shell("cp -r '" + source_tree() + "/tests/fixtures/" + folder + "/.' .");
  }

  [[nodiscard]] checkpoint open(std::string const& name, std::string const& root = {}) const {
    return open_checkpoint(path(name), {.root = root});
  }

  [[nodiscard]] std::vector<test_tensor> contents(std::string const& name, std::string const& root = {}) const {
    std::vector<test_tensor> tensors;
    for (tensor const& entry : open(name, root).tensors)
      tensors.push_back({entry.name, entry.type, entry.dims, entry.where.read(0, entry.bytes())});
    return tensors;
  }

  /// The unread parts, with a `!` after those that may be weights.
  [[nodiscard]] std::vector<std::string> unread(std::string const& name, std::string const& root = {}) const {
    std::vector<std::string> names;
    for (unread_part const& part : open(name, root).unread)
      names.push_back(part.name + (part.may_be_weights ? "!" : ""));
    return names;
  }

  /// The message of the error, which must be of this kind.
  [[nodiscard]] std::string failure(errc code, std::string const& name, std::string const& root = {}) const {
    try {
      static_cast<void>(contents(name, root));
    } catch (error const& cause) {
      EXPECT_EQ(cause.code(), code) << cause.what();
      return cause.what();
    }
    return "(nothing was thrown)";
  }
};

}  // namespace gpudiff
