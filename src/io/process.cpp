#include "io/process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "io/descriptor.hpp"

namespace gpudiff {
namespace {

pid_t spawn(std::vector<std::string>& command, descriptor const& output) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  pid_t child = 0;
  int const problem = posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (problem != 0) fail(errc::io, "cannot run {}: {}", command[0], system_message(problem));
  return child;
}

}  // namespace

process_result run_process(std::vector<std::string> command, std::atomic<bool> const& stop) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) fail(errc::io, "cannot run {}: {}", command[0], system_message(errno));
  descriptor const input{ends[0]};
  pid_t const child = spawn(command, descriptor{ends[1]});

  process_result result{};
  std::array<char, 4096> piece{};
  for (pollfd waiting{input.get(), POLLIN, 0}; !stop;) {
    if (::poll(&waiting, 1, 200) <= 0) continue;
    ssize_t const got = ::read(input.get(), piece.data(), piece.size());
    if (got <= 0) break;
    result.output.append(piece.data(), static_cast<std::size_t>(got));
  }
  if (stop) ::kill(child, SIGTERM);
  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  result.exit_status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  return result;
}

}  // namespace gpudiff
