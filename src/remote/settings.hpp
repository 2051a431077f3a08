#pragma once

#include <initializer_list>
#include <string>

#include "core/error.hpp"

// What the environment and the user's files say of remote stores, in the terms of each store's own tools.
namespace gpudiff::remote {

/// The first of these environment variables that is set and not empty.
std::string variable(std::initializer_list<char const*> names);
/// The path in a variable, even an empty one, or else `usual`. `~` and variables in it are expanded, as Python does.
std::string path_in_variable(char const* name, std::string const& usual);

inline std::string either(std::string const& wanted, std::string const& otherwise) {
  return wanted.empty() ? otherwise : wanted;
}
/// Without its last slashes. Throws unless it is empty or a web address.
std::string endpoint_from(std::string address);
/// Empty if there is no such file.
std::string text_of_file(std::string const& path);
/// Trimmed. Throws for a space or a line break inside, which would start another header.
std::string one_word(std::string const& secret, std::string_view what);

struct network_settings {
  /// A request that brings next to nothing for this long has stalled.
  double timeout_seconds = 30;
  unsigned attempts = 6;
  std::string ca_file{};
  std::string ca_folder{};
  std::string http_proxy{}, https_proxy{}, any_proxy{};
};

struct hub_settings {
  std::string endpoint{};
  std::string token{};
  std::string cache{};
  bool is_offline = false;
  /// The user has asked that no token be sent.
  bool withholds_token = false;
};

network_settings read_network_settings();
hub_settings read_hub_settings();

}  // namespace gpudiff::remote
