#pragma once

#include <array>

#include "core/text.hpp"
#include "tests/support/workspace.hpp"

namespace gpudiff {

/// Each has a folder here.
inline constexpr std::array releases{"0.1.0", "0.2.0"};

/// The places where `found` breaks what the report `released` promised. It may have more keys and more warnings, and
/// other words in what is meant for people.
std::vector<std::string> broken_promises(value const& found, value const& released);

/// A workspace that holds the inputs that a release was given, by default the latest.
class released_inputs : public workspace {
 protected:
  explicit released_inputs(std::string release = releases.back());

  /// The path of something that the release wrote.
  [[nodiscard]] std::string released_path(std::string const& name) const;
  [[nodiscard]] value released_json(std::string const& name) const;
  /// The values of a .jsonl file there.
  [[nodiscard]] array released_lines(std::string const& name) const;

  /// Gives the release's files the modification times that they had, which git does not keep.
  void restore_times() const;

  /// Expects the tensors and the metadata of a safetensors file that the release wrote.
  void expect_released_weights(std::string const& output, std::string const& released_name) const;

  /// Runs gpudiff, which must end with `exit_status`, and returns its JSON report. Globs reach it unexpanded.
  value report_of(std::string const& arguments, int exit_status = 0) const;  // NOLINT(modernize-use-nodiscard)

  std::string release_;
};

/// Runs the tests of `Fixture` once for each release.
template <typename Fixture>
class for_each_release : public testing::WithParamInterface<char const*>, public Fixture {
 protected:
  for_each_release() : Fixture{GetParam()} {}
};

inline std::string name_of_release(testing::TestParamInfo<char const*> const& release) {
  return replace_all(release.param, ".", "_");
}

}  // namespace gpudiff
