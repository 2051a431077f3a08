#include "cli/progress.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>

#include "core/stopwatch.hpp"

namespace gpudiff {
namespace {

constexpr char const* erase_line = "\r\x1b[K";

}  // namespace

std::string progress_line(std::uint64_t done, std::uint64_t planned, double seconds) {
  constexpr std::size_t width = 20;
  planned = std::max({planned, done, std::uint64_t{1}});
  double const share = static_cast<double>(done) / static_cast<double>(planned);
  double const rate = static_cast<double>(done) / seconds;
  std::string bar(static_cast<std::size_t>(share * width), '#');
  bar.resize(width, '-');
  std::string line =
      formatted("[{}] {:3}%  {} of {}", bar, static_cast<int>(100 * share), human_bytes(done), human_bytes(planned));
  if (done == 0) return line;
  auto const left = static_cast<std::uint64_t>(std::ceil(static_cast<double>(planned - done) / rate));
  return line + formatted("  {}/s  {}:{:02} left", human_bytes(static_cast<std::uint64_t>(rate)), left / 60, left % 60);
}

progress_bar::progress_bar(activity const& watcher) : watcher_{watcher}, thread_{[this] { redraw_until_finished(); }} {}

progress_bar::~progress_bar() {
  {
    auto const lock = pause();
    finished_ = true;
  }
  finishing_.notify_one();
  thread_.join();
}

std::unique_lock<std::mutex> progress_bar::pause() {
  std::unique_lock lock{mutex_};
  if (visible_) std::fputs(erase_line, stderr);
  visible_ = false;
  return lock;
}

void progress_bar::redraw_until_finished() {
  stopwatch const clock;
  std::unique_lock lock{mutex_};
  while (!finishing_.wait_for(lock, std::chrono::milliseconds{200}, [this] { return finished_; })) {
    if (watcher_.bytes_planned == 0) continue;
    std::fputs((erase_line + progress_line(watcher_.bytes_done, watcher_.bytes_planned, clock.seconds())).c_str(),
               stderr);
    visible_ = true;
  }
}

}  // namespace gpudiff
