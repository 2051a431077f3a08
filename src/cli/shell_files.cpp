#include "cli/commands.hpp"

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
  std::string names;
  std::string cases;
  for (command const& entry : commands) {
    std::string flags = "--help";
    for (option_spec const& option : entry.options) flags += " " + flag_of(option.name);
    // The manifest run has no name, and comes last so that it takes whatever is left.
    cases.insert(0, formatted("    {}) words='{}' ;;\n", entry.name.empty() ? "*" : entry.name, flags));
    names += " " + entry.name;
  }
  return formatted(
      "_gpudiff() {{\n  local words typed=${{COMP_WORDS[COMP_CWORD]}}\n  case ${{COMP_WORDS[1]}} in\n{}  esac\n"
      "  if [[ $typed != -* ]]; then\n    ((COMP_CWORD == 1)) || return 0\n    words='{}'\n  fi\n"
      "  mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$typed\")\n}}\ncomplete -o default -F _gpudiff gpudiff\n",
      cases, trimmed(names));
}

}  // namespace gpudiff
