#pragma once

#include <map>

#include "remote/client.hpp"
#include "remote/hub_address.hpp"
#include "remote/object.hpp"

namespace gpudiff::remote {

/// One commit of a repository on the hub.
struct hub_revision {
  std::string commit;
  /// Where the local cache has those of its files that were downloaded.
  std::string snapshot;
  /// Files and folders by their paths, with the root as "".
  std::map<std::string, object_facts> entries{{"", {.is_folder = true}}};
};

/// Asks the hub what a revision is now, or offline, the local cache.
hub_revision pin_revision(client& requests, hub_settings const& settings, hub_address const& address);

/// A request to the hub's endpoint, with the token if there is one.
http_request hub_request(hub_settings const& settings, std::string name, std::string const& target);

[[noreturn]] void fail_hub_refusal(hub_settings const& settings, std::string const& name, reply const& answer);

}  // namespace gpudiff::remote
