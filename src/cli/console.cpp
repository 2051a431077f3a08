#include "cli/console.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/ansicolor_sink.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include "report/printable.hpp"
#include "report/renderings.hpp"
#include "report/text.hpp"

namespace gpudiff {
namespace {

bool is_terminal(int descriptor) {
  char const* const kind = std::getenv("TERM");
  return ::isatty(descriptor) != 0 && (kind == nullptr || std::string_view{kind} != "dumb");
}

bool wants_colour(int descriptor) {
  char const* const no_colour = std::getenv("NO_COLOR");
  return is_terminal(descriptor) && (no_colour == nullptr || *no_colour == '\0');
}

spdlog::level::level_enum spdlog_level(log_level level) {
  switch (level) {
    case log_level::detail: return spdlog::level::debug;
    case log_level::progress: return spdlog::level::info;
    case log_level::warning: return spdlog::level::warn;
    case log_level::error: break;
  }
  return spdlog::level::err;
}

}  // namespace

console::console(activity& watcher)
    : logger_{std::make_shared<spdlog::logger>(
          "gpudiff", std::make_shared<spdlog::sinks::ansicolor_stderr_sink_mt>(
                         wants_colour(STDERR_FILENO) ? spdlog::color_mode::always : spdlog::color_mode::never))},
      environment_{.watcher = watcher,
                   .log = [this](log_level level, std::string const& message) { log(level, message); }} {
  logger_->set_pattern("%n: %^%l%$: %v");
}

console::~console() = default;

void console::configure(object const& options) {
  auto const is_set = [&](char const* name) {
    return !options[name].is_null() && normalise({name}, options[name]).is_true();
  };
  json_ = is_set("json");
  all_rows_ = is_set("all");
  logger_->set_level(spdlog_level(is_set("quiet")     ? log_level::error
                                  : is_set("verbose") ? log_level::detail
                                                      : log_level::progress));
  if (!is_set("quiet") && is_terminal(STDERR_FILENO)) bar_.emplace(environment_.watcher);
}

void console::log(log_level level, std::string const& message) {
  auto const paused = bar_ ? bar_->pause() : std::unique_lock<std::mutex>{};
  std::string const safe = printable(message);
  logger_->log(spdlog_level(level), spdlog::string_view_t{safe});
}

void console::show(report const& result) {
  text_sink const sink = [this](std::string_view text) { print(text); };
  if (json_ && std::getenv("GPUDIFF_RENDERINGS") != nullptr) {
    write_renderings(result, sink);
  } else if (json_) {
    write_json(result.data, sink, result.threads);
  } else {
    write_text(result, {.all_rows = all_rows_, .colour = wants_colour(STDOUT_FILENO)}, sink);
  }
}

void console::print(std::string_view text) {
  bar_.reset();
  if (!has_lost_reader_ && std::fwrite(text.data(), 1, text.size(), stdout) != text.size()) finish();
}

void console::finish() {
  bar_.reset();
  if (has_lost_reader_ || (std::fflush(stdout) == 0 && std::ferror(stdout) == 0)) return;
  has_lost_reader_ = errno == EPIPE;  // As with `| head`, which is no failure.
  if (!has_lost_reader_) fail(errc::io, "standard output: cannot write: {}", system_message(errno));
}

}  // namespace gpudiff
