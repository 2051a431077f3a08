#pragma once

#include <atomic>
#include <string>

#include "io/store.hpp"

// How to tell that a local file is still the one that it was. Size and modification time cannot: `cp -p` keeps both.
namespace gpudiff {

/// Whether the file system under `path` moves a file's `changed_ns` at every change, and keeps its inode.
/// GPUDIFF_CHANGE_TIMES, as `trust` or `distrust`, answers for all of them.
bool keeps_change_times(std::string const& path, file_status const& status);

/// A clock that stamps files moves in ticks, and a second change within one tick leaves no trace. This waits until the
/// file's tick is over, which it mostly is, so that what is read afterwards belongs to this status.
void wait_until_changes_show(file_status const& status);

/// The XXH3-128 of all its bytes, in hex. Throws once `stop` is set.
std::string digest_of_file(input_file const& file, std::atomic<bool> const* stop = nullptr);

}  // namespace gpudiff
