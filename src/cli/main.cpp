#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "cli/git_driver.hpp"
#include "cli/help.hpp"
#include "core/text.hpp"
#include "core/version.hpp"
#include "engine/devices.hpp"
#include "io/paths.hpp"
#include "report/printable.hpp"

namespace gpudiff {
namespace {

// NOLINTNEXTLINE(cppcoreguidelines-avoid-non-const-global-variables): a signal handler can reach nothing else.
activity process_activity;

/// A signal asks the run to stop, so that it removes its temporary files and keeps what is finished.
void handle_signals() {
  struct sigaction stop {};
  stop.sa_handler = [](int /*signal*/) { process_activity.stop_requested = true; };
  for (int const signal : {SIGTERM, SIGUSR1, SIGINT, SIGHUP}) {
    struct sigaction inherited {};
    sigaction(signal, nullptr, &inherited);
    stop.sa_flags = SA_RESTART | (signal == SIGINT ? static_cast<int>(SA_RESETHAND) : 0);  // A second Ctrl-C kills.
    if (signal != SIGHUP || inherited.sa_handler != SIG_IGN) sigaction(signal, &stop, nullptr);  // Respects nohup.
  }
  // A closed pipe must not kill a run. Unlike SIG_IGN, a handler is not passed on to sbatch.
  std::signal(SIGPIPE, [](int /*signal*/) {});
  std::signal(SIGXFSZ, SIG_IGN);  // A file size limit then shows as a failed write.
}

/// Readers free their scratch memory after each request. Left to itself, glibc may hand it back to the kernel every
/// time, and faulting it in again makes `apply` a fifth slower.
void keep_scratch_memory() {
#ifdef __GLIBC__
  ::mallopt(M_MMAP_THRESHOLD, 4 << 20);
  ::mallopt(M_TRIM_THRESHOLD, 8 << 20);
  ::mallopt(M_TOP_PAD, 1 << 20);  // Else a thread's heap grows by a system call for each page.
#endif
}

/// Removes the command's name from the arguments. Options may come before it.
command const& take_command(std::vector<command> const& commands, std::vector<std::string>& arguments) {
  std::vector<std::string> names;
  for (auto word = arguments.begin(); word != arguments.end(); ++word) {
    if (word->starts_with('-')) {
      bool const takes_value =
          std::ranges::any_of(commands, [&](command const& entry) { return takes_next_word(*word, entry.options); });
      if (takes_value && word + 1 != arguments.end()) ++word;
      continue;
    }
    for (command const& entry : commands) {
      if (entry.name.empty()) continue;
      names.push_back(entry.name);
      if (entry.name != lower_case(*word)) continue;
      arguments.erase(word);
      return entry;
    }
    std::string const shown = without_secrets(*word);
    if (shown.ends_with(".json")) fail(errc::usage, "unknown op '{0}'; to run a manifest, give --manifest {0}", shown);
    fail(errc::usage, "unknown op '{}' (--help lists them){}", shown, suggestion(shown, names));
  }
  return commands[0];
}

int run(std::vector<std::string> arguments, console& terminal) {
  std::vector<command> const commands = all_commands();
  if (arguments.empty()) {
    std::fputs(general_help(commands).c_str(), stderr);
    return 2;
  }
  if (std::optional<git_request> request = as_git_request(arguments)) {
    terminal.print(formatted("gpudiff {}\n", printable(request->heading)));
    arguments = std::move(request->arguments);
  }
  if (arguments[0] == "help") arguments[0] = "--help";
  command const& chosen = take_command(commands, arguments);
  parsed_arguments const parsed = parse_arguments(arguments, chosen.accepted_options());
  if (parsed.help || parsed.version) {
    terminal.print(parsed.version        ? formatted("gpudiff {}\n", version())
                   : chosen.name.empty() ? general_help(commands)
                                         : command_help(chosen));
    return 0;
  }
  terminal.configure(parsed.options);
  // Reading a manifest from a terminal must stay open to Ctrl-C.
  if (parsed.options["manifest"].text() != "-" || ::isatty(STDIN_FILENO) == 0) handle_signals();
  return chosen.run(parsed, terminal);
}

}  // namespace
}  // namespace gpudiff

int main(int argc, char** argv) {
  gpudiff::keep_scratch_memory();
  gpudiff::request_gpu_queues();
  gpudiff::console terminal{gpudiff::process_activity};
  try {
    int const status = gpudiff::run({argv + 1, argv + argc}, terminal);
    terminal.finish();
    return status;
  } catch (std::exception const& failure) {
    terminal.log(gpudiff::log_level::error, gpudiff::describe_failure(failure));
    return 2;
  }
}
