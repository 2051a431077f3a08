#include "cli/help.hpp"

#include "core/text.hpp"

namespace gpudiff {
namespace {

std::string synopsis(command const& chosen) { return std::string{trimmed(chosen.name + " " + chosen.usage)}; }

std::string options_help(std::vector<option_spec> const& options) {
  std::string text;
  for (option_spec const& option : options) {
    std::string const flag = formatted("{}{} {}", option.letter != '\0' ? formatted("-{}, ", option.letter) : "    ",
                                       flag_of(option.name), option.placeholder);
    std::string help = option.help;
    if (option.repeatable) help += "; may be repeated";
    if (!option.fallback.is_null()) help += formatted(" (default: {})", lower_case(plain_text(option.fallback)));
    text += formatted("  {:<26} {}\n", flag, help);
  }
  return text;
}

}  // namespace

std::string general_help(std::vector<command> const& commands) {
  std::string text = "gpudiff: diff, stat and fsck for model checkpoints\n\nUsage: gpudiff OP INPUT... [options]\n";
  for (auto const& [group, heading] : {std::pair{purpose::examine, "Look, compare and check"},
                                       {purpose::write, "Write a model"},
                                       {purpose::components, "Change the components of a Stable Diffusion model"},
                                       {purpose::many_jobs, "Run many jobs, here or on a cluster"},
                                       {purpose::setup, "Set up"}}) {
    text += formatted("\n{}:\n", heading);
    for (command const& entry : commands) {
      if (entry.group == group) text += formatted("  gpudiff {:<34} {}\n", synopsis(entry), entry.summary);
    }
  }
  text +=
      "\nAn input is a checkpoint file, a shard index or a model folder: local, or at hf://, s3:// or https://.\n"
      "`gpudiff OP --help` gives an op's options.\n";
  text += "\nOptions with --manifest:\n" + options_help(commands[0].options);
  return text + "\nExit status: 0 done, 1 a check failed, 2 something could not be done.\n";
}

std::string command_help(command const& chosen) {
  std::string text = formatted("gpudiff {}: {}\n\nUsage: gpudiff {}", chosen.name, chosen.summary, synopsis(chosen));
  return text + (chosen.options.empty() ? "\n" : " [options]\n\nOptions:\n" + options_help(chosen.options));
}

}  // namespace gpudiff
