#pragma once

#include <map>
#include <mutex>
#include <string>

namespace gpudiff::remote {

/// Keeps the passwords and queries of web addresses, so that no other part of gpudiff has them to show. Thread-safe.
class address_book {
 public:
  /// Returns the address without them. A query that may choose the file, and does not only sign for it, leaves a hash
  /// after the host, as in https://host#1a2b3c4d/file: two files must never have one name.
  std::string add(std::string const& url);

  /// The URL to ask for. A file that was not added, such as a shard, is asked for like the one beside or above it.
  [[nodiscard]] std::string url_of(std::string const& address) const;

 private:
  struct secrets {
    std::string origin;
    std::string query;
  };

  mutable std::mutex mutex_;
  /// Of each address, and of its folder.
  std::map<std::string, secrets> known_;
};

}  // namespace gpudiff::remote
