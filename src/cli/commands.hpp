#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cli/arguments.hpp"
#include "cli/console.hpp"

namespace gpudiff {

/// The headings of --help, in order.
enum class purpose { examine, write, components, many_jobs, setup };

/// An op, or one of the commands that work on manifests and machines.
struct command {
  std::string name;  ///< empty for running a manifest
  std::string usage;
  std::string summary;
  std::vector<option_spec> options;
  /// Returns the exit status.
  std::function<int(parsed_arguments const&, console&)> run;
  purpose group = purpose::many_jobs;
  /// Accepted like `options`, but left out of the help: they do not act on this command.
  std::vector<option_spec> inert_options{};

  [[nodiscard]] std::vector<option_spec> accepted_options() const;
};

std::vector<command> all_commands();

command run_manifest_command();
command collect_command();
command submit_command();

// Made from the declarations when gpudiff is built, so that they cannot fall behind.

std::string man_page(std::vector<command> const& commands);
std::string bash_completion(std::vector<command> const& commands);
std::string zsh_completion(std::vector<command> const& commands);

}  // namespace gpudiff
