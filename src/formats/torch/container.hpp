#pragma once

#include <functional>
#include <string>

#include "formats/checkpoint.hpp"
#include "formats/pickle/heap.hpp"
#include "formats/zip/read.hpp"

namespace gpudiff::torch {

/// What the persistent id ("storage", class, key, device, count) says.
struct storage_id {
  std::string key;
  dtype type;
  std::uint64_t bytes;
  /// In old files, the storage may itself be a view that starts this many bytes into the one named.
  std::uint64_t view_offset = 0;
};

std::string storage_key(pickle::heap const& objects, pickle::item id);
storage_id read_storage_id(pickle::heap const& objects, pickle::item id);

/// A torch.save file of either layout: its pickle, and a way to the bytes of its storages.
struct container {
  pickle::heap objects;
  pickle::item root;
  bool big_endian = false;
  /// A legacy file says how long it should be, and what it lacks is reported with the names of the lost tensors.
  std::uint64_t size = 0;
  std::uint64_t missing_bytes = 0;
  /// For the ZIP layout: the records that hold tensor data, such as "data/0".
  std::vector<std::string> storage_records;
  /// Throws if the storage is missing or shorter than its id says.
  std::function<location(storage_id const&)> locate;
  /// The legacy layout has none, nor has a record that was saved with a checksum of 0.
  std::function<std::vector<checksummed_bytes>()> list_checksums = [] { return std::vector<checksummed_bytes>{}; };
};

container open_zip_container(std::shared_ptr<zip::archive const> const& records);
container open_zip_container(location const& file, std::uint64_t size);
/// What pickle.dump wrote, which has no storages.
container open_plain_pickle(location const& file, std::uint64_t size);
/// Whether a ZIP file has the data.pkl of a torch file.
bool is_torch_zip(zip::archive const& records);
container open_legacy_container(location const& file, std::uint64_t size);

}  // namespace gpudiff::torch
