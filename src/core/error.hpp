#pragma once

#include <string>
#include <string_view>
#include <system_error>

#include "core/error_type.hpp"
#include "core/format.hpp"

namespace gpudiff {

template <typename... Args>
[[noreturn]] void fail(errc code, fmt::format_string<Args const&...> pattern, Args const&... arguments) {
  throw error{code, vformatted(pattern, fmt::make_format_args(arguments...))};
}

template <typename... Args>
[[noreturn]] void fail_remote(fmt::format_string<Args const&...> pattern, Args const&... arguments) {
  throw remote_error{vformatted(pattern, fmt::make_format_args(arguments...))};
}

inline std::string system_message(int number) { return std::generic_category().message(number); }

/// Runs `action` and puts `place` in front of any error, so that each layer adds what only it knows.
template <typename Action>
decltype(auto) with_context(std::string_view place, Action&& action) {
  try {
    return action();
  } catch (error const& cause) {
    fail(cause.code(), "{}: {}", place, cause.what());
  }
}

}  // namespace gpudiff
