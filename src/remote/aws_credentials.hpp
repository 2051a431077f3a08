#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <vector>

namespace gpudiff::remote {

struct aws_credentials {
  std::string key_id, secret;
  std::string session_token{};
};

/// Gives credentials that are valid now. Thread-safe.
using aws_credential_source = std::function<aws_credentials()>;

/// Runs a profile's `credential_process` when credentials are first needed, and again before they expire.
/// `stop` must outlive the source.
aws_credential_source credentials_from_process(std::string const& command_line, std::atomic<bool> const& stop);

/// Splits at spaces, with the quotes and backslashes of a shell, as Python's shlex does. Nothing is expanded.
std::vector<std::string> shell_words(std::string_view line);

}  // namespace gpudiff::remote
