#pragma once

#include "core/value.hpp"
#include "formats/source.hpp"

namespace gpudiff::hdf5 {

/// Where each dataset of a file lies, as `list_datasets` describes them. The HDF5 library trusts its input, so it runs
/// in a child process with limits on time and memory. The parent reads the file for it.
value listing_of(location const& file, std::uint64_t size);

/// Fills `out` from an offset of the file. False if that is past its end.
using byte_fetcher = std::function<bool(std::uint64_t offset, byte_span out)>;

/// For that child alone, since it changes the library's global state. Each entry has `name`, and `unread` with a reason
/// or else `type` (a NumPy code), `big_endian`, `dims` and one of: `offset`; `hex`; `chunk`, `filters` and `chunks`,
/// each of which is a corner, an offset, a size and a mask of the filters that it skips. `fill` is the hex of what an
/// unwritten part holds. Throws if the file is damaged.
array list_datasets(byte_fetcher const& fetch, std::uint64_t size);

}  // namespace gpudiff::hdf5
