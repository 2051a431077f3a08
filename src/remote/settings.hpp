#pragma once

#include <initializer_list>
#include <string>

#include "core/error.hpp"

// What the environment and the user's files say of remote stores, in the terms of each store's own tools.
namespace gpudiff::remote {

/// The first of these environment variables that is set and not empty.
std::string variable(std::initializer_list<char const*> names);

struct network_settings {
  /// A request that brings next to nothing for this long has stalled.
  double timeout_seconds = 30;
  unsigned attempts = 6;
  std::string ca_file{};
  std::string ca_folder{};
};

struct hub_settings {
  std::string endpoint;
  std::string token;
  std::string cache;
  bool is_offline;
};

struct s3_settings {
  /// Empty for Amazon's own.
  std::string endpoint{};
  std::string region{};
  /// Empty for unsigned requests.
  std::string key_id{};
  std::string secret{};
  std::string session_token{};
  std::string ca_file{};
};

network_settings read_network_settings();
hub_settings read_hub_settings();
/// Only variables and the two shared files are asked: no program is run, and no metadata service.
s3_settings read_s3_settings();

}  // namespace gpudiff::remote
