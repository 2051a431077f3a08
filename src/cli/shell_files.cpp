#include "cli/commands.hpp"

#include "core/ranges.hpp"
#include "core/text.hpp"
#include "core/version.hpp"

namespace gpudiff {
namespace {

std::string roff(std::string const& text) {
  return "\\&" + replace_all(replace_all(text, "\\", "\\e"), "-", "\\-") + "\n";
}

std::string man_option(option_spec const& option) {
  return ".TP\n.B " + roff(flag_of(option.name) + " " + option.placeholder) + roff(option.help);
}

/// The branches of a shell's `case`, which set `flags`.
std::string flags_by_command(std::vector<command> const& commands) {
  std::string cases;
  for (command const& entry : commands) {
    std::string flags = "--help";
    for (option_spec const& option : entry.options) flags += " " + flag_of(option.name);
    // The manifest run has no name, and comes last so that it takes whatever is left.
    cases.insert(0, formatted("    {}) flags='{}' ;;\n", entry.name.empty() ? "*" : entry.name, flags));
  }
  return cases;
}

std::string command_names(std::vector<command> const& commands) {
  return std::string{trimmed(join(vector_from(commands, &command::name), " "))};
}

}  // namespace

std::string man_page(std::vector<command> const& commands) {
  std::string page = formatted(
      ".TH GPUDIFF 1 \"\" \"gpudiff {}\"\n.SH NAME\ngpudiff \\- diff, stat and fsck for model checkpoints\n.SH "
      "COMMANDS\n",
      version());
  for (command const& entry : commands) {
    page += ".SS " + roff(replace_all("gpudiff " + entry.name + " " + entry.usage, "  ", " ")) + roff(entry.summary);
    for (option_spec const& option : entry.options) {
      if (find_option(common_options(), option.name) == nullptr) page += man_option(option);
    }
  }
  page += ".SH COMMON OPTIONS\n";
  for (option_spec const& option : common_options()) page += man_option(option);
  return page +
         ".SH EXIT STATUS\n0 if done, 1 if a check that was asked for failed, 2 if something could not be done.\n";
}

std::string bash_completion(std::vector<command> const& commands) {
  return formatted(
      "_gpudiff() {{\n  local flags typed=${{COMP_WORDS[COMP_CWORD]}}\n  case ${{COMP_WORDS[1]}} in\n{}  esac\n"
      "  if [[ $typed != -* ]]; then\n    ((COMP_CWORD == 1)) || return 0\n    flags='{}'\n  fi\n"
      "  mapfile -t COMPREPLY < <(compgen -W \"$flags\" -- \"$typed\")\n}}\ncomplete -o default -F _gpudiff gpudiff\n",
      flags_by_command(commands), command_names(commands));
}

std::string zsh_completion(std::vector<command> const& commands) {
  return formatted(
      "#compdef gpudiff\n_gpudiff() {{\n  local flags\n  case $words[2] in\n{}  esac\n"
      "  if [[ $PREFIX == -* ]]; then\n    compadd -- ${{=flags}}\n  elif ((CURRENT == 2)); then\n    compadd -- {}\n"
      "  else\n    _files\n  fi\n}}\n"
      "if [[ $funcstack[1] == _gpudiff ]]; then _gpudiff; else compdef _gpudiff gpudiff; fi\n",
      flags_by_command(commands), command_names(commands));
}

}  // namespace gpudiff
