#include "remote/aws_credentials.hpp"

#include <ctime>
#include <memory>
#include <mutex>
#include <optional>

#include "core/json.hpp"
#include "core/ranges.hpp"
#include "io/process.hpp"
#include "remote/object.hpp"
#include "remote/settings.hpp"

namespace gpudiff::remote {
namespace {

class credential_process {
 public:
  credential_process(std::vector<std::string> command, std::atomic<bool> const& stop)
      : command_{std::move(command)}, stop_{stop} {}

  aws_credentials current() {
    std::lock_guard const lock{mutex_};
    if (!known_ || (renew_at_ && std::time(nullptr) >= *renew_at_)) renew();
    return known_.value_or(aws_credentials{});
  }

 private:
  /// What it prints holds secrets, so no message quotes it.
  void renew() {
    value reply;
    try {
      process_result const result = run_process(command_, stop_);
      if (result.exit_status != 0)
        fail_remote("the AWS credential_process {} ended with exit status {}", command_[0], result.exit_status);
      reply = parse_json(result.output);
    } catch (error const& cause) {
      fail_remote("the AWS credential_process {} failed: {}", command_[0],
                  cause.code() == errc::io ? cause.what() : "it printed no JSON");
    }
    auto const field = [&](char const* key) {
      return one_word(reply[key].text(), formatted("the credential_process's {}", key));
    };
    if (reply["Version"].if_count() != 1 || field("AccessKeyId").empty() || field("SecretAccessKey").empty())
      fail_remote("the AWS credential_process {} must print Version 1, an AccessKeyId and a SecretAccessKey",
                  command_[0]);
    renew_at_.reset();
    if (!reply["Expiration"].is_null()) {
      constexpr std::int64_t margin = 600;  // A request may be tried again for five and a half minutes.
      std::int64_t const expiry = nanoseconds_in(reply["Expiration"].text()) / 1'000'000'000;
      std::int64_t const left = expiry - std::time(nullptr);
      if (left <= 0)
        fail_remote("the AWS credential_process {} gave credentials that have expired, or no valid Expiration",
                    command_[0]);
      renew_at_ = expiry - std::min(margin, left / 2);
    }
    known_ = {field("AccessKeyId"), field("SecretAccessKey"), field("SessionToken")};
  }

  std::vector<std::string> command_;
  std::atomic<bool> const& stop_;
  std::mutex mutex_;
  std::optional<aws_credentials> known_;
  std::optional<std::int64_t> renew_at_;
};

}  // namespace

aws_credential_source credentials_from_process(std::string const& command_line, std::atomic<bool> const& stop) {
  std::vector<std::string> command = shell_words(command_line);
  if (command.empty()) fail_remote("the AWS profile's credential_process is empty, or has an unclosed quote");
  return [process = std::make_shared<credential_process>(std::move(command), stop)] { return process->current(); };
}

std::vector<std::string> shell_words(std::string_view line) {
  std::vector<std::string> words;
  bool is_in_word = false;
  char quote = '\0';
  for (std::size_t i = 0; i < line.size(); ++i) {
    char const next = line[i];
    bool const separates = quote == '\0' && contains(" \t\n", next);
    if (!separates && !is_in_word) words.emplace_back();
    is_in_word = !separates;
    if (separates) continue;
    bool const escapes =
        next == '\\' && i + 1 < line.size() && (quote == '\0' || (quote == '"' && contains("\"\\", line[i + 1])));
    if (escapes) {
      words.back() += line[++i];
    } else if (quote == '\0' ? next == '"' || next == '\'' : next == quote) {
      quote = quote == '\0' ? next : '\0';
    } else {
      words.back() += next;
    }
  }
  return quote == '\0' ? words : std::vector<std::string>{};
}

}  // namespace gpudiff::remote
