// What python/gpudiff/_library.py loads. It is no interface for other programs, and changes with that file.
#include <chrono>
#include <future>

#include "core/json.hpp"
#include "jobs/live_session.hpp"
#include "report/renderings.hpp"

namespace gpudiff {
namespace {

/// Never destroyed: when a process ends, CUDA may be gone before it.
live_session& session() {
  static auto* const kept = new live_session;
  return *kept;
}

/// A request on a thread of its own. So the caller's current GPU never changes, and it can wait for a signal too.
struct live_call {
  activity watcher;
  int exit_status = 2;
  /// The report's renderings or a stream's handle, else the message.
  std::string output;
  /// Last, so that the work ends before the rest is freed.
  std::future<void> done;

  void run(std::string const& text) {
    try {
      value const request = with_bytes_restored(parse_json(text));
      if (auto const card = request["stream_of"].if_integer()) {
        output = std::to_string(session().stream_of(static_cast<int>(*card)));
        exit_status = 0;
        return;
      }
      report const result = session().run(request, watcher);
      write_renderings(result, [&](std::string_view piece) { output += piece; });
      exit_status = result.check_failed ? 1 : 0;
    } catch (std::exception const& failure) {
      output = describe_failure(failure);
    }
  }
};

}  // namespace
}  // namespace gpudiff

extern "C" {

/// Null if there is no memory or thread for it.
void* gpudiff_start(char const* request) noexcept {
  try {
    auto call = std::make_unique<gpudiff::live_call>();
    call->done = std::async(std::launch::async, &gpudiff::live_call::run, call.get(), std::string{request});
    return call.release();
  } catch (std::exception const&) {
    return nullptr;
  }
}

/// The exit status, or -1 if the call has not ended in that time.
int gpudiff_wait(void* call, int milliseconds) noexcept {
  auto const& own = *static_cast<gpudiff::live_call*>(call);
  return own.done.wait_for(std::chrono::milliseconds{milliseconds}) == std::future_status::ready ? own.exit_status : -1;
}

char const* gpudiff_output(void* call, std::size_t* size) noexcept {
  std::string const& output = static_cast<gpudiff::live_call*>(call)->output;
  *size = output.size();
  return output.data();
}

/// Stops the call if it still runs. Afterwards the caller's memory is no longer read.
void gpudiff_finish(void* call) noexcept {
  std::unique_ptr<gpudiff::live_call> const own{static_cast<gpudiff::live_call*>(call)};
  own->watcher.stop_requested = true;
}
}
