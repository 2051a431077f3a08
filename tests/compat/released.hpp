#pragma once

#include "tests/support/workspace.hpp"

namespace gpudiff {

/// The path of something that release 0.1.0 wrote.
std::string released_path(std::string const& name);
/// The values of a .jsonl file there.
array released_lines(std::string const& name);

/// The places where `found` breaks what the report `released` promised. It may have more keys and more warnings, and
/// other words in what is meant for people.
std::vector<std::string> broken_promises(value const& found, value const& released);

/// A workspace that holds the inputs that the release was given.
class released_inputs : public workspace {
 protected:
  released_inputs();
  /// Runs gpudiff, which must end with `exit_status`, and returns its JSON report. Globs reach it unexpanded.
  value report_of(std::string const& arguments, int exit_status = 0) const;  // NOLINT(modernize-use-nodiscard)
};

}  // namespace gpudiff
