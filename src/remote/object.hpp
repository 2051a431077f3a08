#pragma once

#include <functional>

#include "io/store.hpp"
#include "remote/transport.hpp"

namespace gpudiff::remote {

/// A file or folder, as a listing or a first request found it.
struct object_facts {
  bool is_folder = false;
  std::uint64_t size = 0;
  std::int64_t modified_ns = 0;
  /// Without its quotes.
  std::string etag{};
  /// Changes whenever the content does.
  std::string version{};
  /// Where there is no ETag, this header tells versions apart.
  std::string last_modified{};

  [[nodiscard]] file_status status_at(std::string const& address) const;
};

/// Without quotes. Empty for a weak one, which promises nothing of the bytes.
std::string plain_etag(std::string_view header);

/// Without an ETag it is new each time, so that no later run takes the file for the same. A copy keeps its date.
std::string version_from(std::string const& etag);

/// Of a time such as 2026-01-31T12:00:00.000Z. Zero if it is none.
std::int64_t nanoseconds_in(std::string const& iso_time);

/// Asks for a file's first byte. Unlike a HEAD, that works with a signed URL, and a refusal has a body.
reply ask_for_first_byte(std::function<reply(wanted_range const&)> const& get);
/// Whether that reply shows a file. An empty one has no first byte.
inline bool shows_file(reply const& answer) { return answer.is_success() || answer.status == 416; }
object_facts facts_in(std::string const& address, reply const& answer);

/// Settings and tokenizers are looked for beside a model. A server that refuses to say whether one exists does not end
/// the job: the file has no status, and an obstacle.
bool is_optional_neighbour(std::string const& address);

/// One version of a remote file. Thread-safe.
struct object {
  std::string address;
  object_facts facts;
  /// Throws for a refusal that its store can explain.
  std::function<reply(wanted_range const&)> get;
  /// Equal for two objects only if they have the same bytes.
  std::uint64_t identity = facts.status_at(address).inode;

  /// Fills `into` with bytes of this version, or throws a `remote_error`.
  void read(std::uint64_t offset, byte_span into) const;
};

}  // namespace gpudiff::remote
