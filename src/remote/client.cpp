#include "remote/client.hpp"

#include <cmath>
#include <ctime>
#include <random>
#include <thread>

#include "core/ranges.hpp"
#include "core/stopwatch.hpp"
#include "core/text.hpp"

namespace gpudiff::remote {
namespace {

struct setback {
  std::string what;
  /// How many attempts it uses up.
  unsigned cost = 1;
};

constexpr unsigned hopeless = 1'000'000;

std::optional<setback> setback_in(reply const& answer, network_settings const& settings) {
  switch (answer.trouble) {
    case CURLE_OK: break;
    case CURLE_OPERATION_TIMEDOUT:
      return setback{formatted("timed out: the server stalled for {:g} s", settings.timeout_seconds), 3};
    case CURLE_PARTIAL_FILE: return setback{"the reply was cut short: its body is shorter than the server said"};
    case CURLE_PEER_FAILED_VERIFICATION:
      return setback{
          "the server's certificate cannot be verified; if a private authority signed it, name that "
          "one's certificate in SSL_CERT_FILE",
          hopeless};
    case CURLE_SSL_CACERT_BADFILE: return setback{"the file of trusted certificates cannot be read", hopeless};
    case CURLE_URL_MALFORMAT:
    case CURLE_UNSUPPORTED_PROTOCOL: return setback{"the address is not valid, or does not speak HTTP", hopeless};
    default: return setback{formatted("the connection failed: {}", curl().describe(answer.trouble))};
  }
  if (answer.status == 429) return setback{"the server limits the rate of requests (HTTP 429)"};
  if (answer.status == 408 || (answer.status >= 500 && answer.status != 501))
    return setback{formatted("the server failed with HTTP {}", answer.status)};
  if (auto const range = answer.range();
      answer.status == 206 && range && !answer.has_excess && answer.received < range->bytes)
    return setback{formatted("the reply was cut short: it has {} of {} bytes", answer.received, range->bytes)};
  return std::nullopt;
}

/// From Retry-After, or the hub's `RateLimit: "api";r=0;t=SECONDS`.
double wait_asked_for(reply const& answer) {
  std::string const after = answer.header("retry-after");
  if (is_number(after)) return std::atof(after.c_str());
  if (!after.empty()) return std::difftime(curl().parse_date(after.c_str(), nullptr), std::time(nullptr));
  std::string const limit = answer.status == 429 ? answer.header("ratelimit") : "";
  std::size_t const at = limit.find(";t=");
  return at != std::string::npos ? std::atof(limit.c_str() + at + 3) : 0;
}

/// Doubling, with jitter so that parallel requests do not come back together.
double back_off(unsigned failures) {
  std::random_device chance;
  return std::min(20.0, 0.125 * std::exp2(failures)) * std::uniform_real_distribution{0.5, 1.0}(chance);
}

}  // namespace

std::string origin_of(std::string_view url) {
  return lower_case(url.substr(0, url.find_first_of("/?#", url.find("://") + 3)));
}

http_request redirected(http_request wanted, std::string url) {
  if (origin_of(url) != origin_of(wanted.url)) wanted.private_headers.clear();
  wanted.url = std::move(url);
  return wanted;
}

unsigned client::attempts_for(std::string const& origin) {
  std::lock_guard const lock{mutex_};
  return down_.contains(origin) ? 1 : wire_->settings().attempts;
}

void client::note_health(std::string const& origin, bool is_down) {
  std::lock_guard const lock{mutex_};
  if (is_down) {
    down_.insert(origin);
  } else {
    down_.erase(origin);
  }
}

void client::wait(double seconds) const {
  for (stopwatch const clock; clock.seconds() < seconds && !wire_->is_stopped();)
    std::this_thread::sleep_for(std::chrono::milliseconds{20});
}

reply client::get(http_request const& wanted) {
  constexpr double longest_wait = 330;  // The hub counts requests in windows of five minutes.
  std::string const origin = origin_of(wanted.url);
  unsigned const allowed = attempts_for(origin);
  double waited = 0;
  for (unsigned tried = 1, used = 0;; ++tried) {
    reply answer = wire_->is_stopped() ? reply{} : wire_->exchange(wanted);
    if (wire_->is_stopped()) fail_remote("interrupted");
    std::optional<setback> const problem = setback_in(answer, wire_->settings());
    if (!problem) {
      note_health(origin, false);
      return answer;
    }
    double const pause = std::max(back_off(tried), wait_asked_for(answer));
    used += problem->cost;
    if (used >= allowed || waited + pause > longest_wait) {
      note_health(origin, true);
      fail_remote("{}: {}{}", wanted.name, problem->what,
                  used < allowed ? formatted("; it would mean waiting {:.0f} s", waited + pause)
                  : tried > 1    ? formatted("; tried {} times", tried)
                                 : "");
    }
    wait(pause);
    waited += pause;
  }
}

reply client::follow(http_request wanted) {
  constexpr int most_redirects = 10;
  for (int redirects = 0; redirects <= most_redirects; ++redirects) {
    reply answer = get(wanted);
    if (answer.redirect.empty()) return answer;
    std::string const next = origin_of(answer.redirect);
    if (!next.starts_with("https://") && !(next.starts_with("http://") && wanted.url.starts_with("http://")))
      fail_remote("{}: the server redirects to an address that is not HTTPS", wanted.name);
    wanted = redirected(std::move(wanted), answer.redirect);
  }
  fail_remote("{}: the server redirects more than {} times", wanted.name, most_redirects);
}

reply redirected_file::get(wanted_range const& range) {
  http_request wanted = first_;
  wanted.range = range;
  std::unique_lock lock{mutex_};
  std::string const known = last_url_;
  lock.unlock();
  if (!known.empty() && known != first_.url) {
    if (reply answer = client_->get(redirected(wanted, known)); answer.is_success()) return answer;
  }
  reply answer = client_->follow(wanted);
  lock.lock();
  last_url_ = answer.is_success() ? answer.url : "";
  return answer;
}

}  // namespace gpudiff::remote
