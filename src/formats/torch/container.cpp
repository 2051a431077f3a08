#include "formats/torch/container.hpp"

#include <map>

#include "core/ranges.hpp"
#include "core/text.hpp"
#include "formats/pickle/read.hpp"
#include "formats/torch/dtypes.hpp"
#include "formats/zip/read.hpp"

namespace gpudiff::torch {
namespace {

using pickle::heap;
using pickle::item;

/// The records lie under one folder, named after the file when it was saved.
std::optional<std::string> root_folder(zip::archive const& records) {
  for (zip::entry const& record : records.entries()) {
    std::string_view const name = record.name;
    if (name == "data.pkl") return "";
    if (name.ends_with("/data.pkl") && name.find('/') == name.rfind('/'))
      return std::string{name.substr(0, name.find('/') + 1)};
  }
  return std::nullopt;
}

}  // namespace

std::string storage_key(heap const& objects, item id) {
  item const key = objects.at(id, 2);
  return key.type == pickle::kind::integer ? std::to_string(key.bits) : std::string{objects.text(key)};
}

storage_id read_storage_id(heap const& objects, item id) {
  if (objects.text(objects.at(id, 0)) != "storage")
    fail(errc::corrupt_file, "it refers to something that is not a storage");
  std::string_view const storage_class = objects.text(objects.at(id, 1));
  std::optional<dtype> const type = dtype_of_global(storage_class);
  if (!type) fail(errc::unsupported, "its storage class '{}' is unsupported", storage_class);
  std::uint32_t const width = traits_of(*type).block_bytes;
  storage_id found{storage_key(objects, id), *type,
                   checked_multiply(heap::count(objects.at(id, 4), "storage size"), width)};
  if (item const view = objects.at(id, 5); view.is_container()) {
    found.view_offset = checked_multiply(heap::count(objects.at(view, 1), "storage view offset"), width);
  }
  return found;
}

container open_zip_container(location const& file, std::uint64_t size) {
  return open_zip_container(std::make_shared<zip::archive const>(file, size));
}

bool is_torch_zip(zip::archive const& records) { return root_folder(records).has_value(); }

container open_plain_pickle(location const& file, std::uint64_t size) {
  container result;
  byte_cursor input{file, size, "the pickle"};
  result.root = pickle::read(input, result.objects);
  result.locate = [](storage_id const& /*id*/) -> location {
    fail(errc::unsupported, "its storage is not in this pickle");
  };
  return result;
}

container open_zip_container(std::shared_ptr<zip::archive const> const& records) {
  std::optional<std::string> const folder = root_folder(*records);
  if (!folder) {
    std::vector<std::string> const names = vector_from(records->entries(), &zip::entry::name);
    fail(errc::corrupt_file, "this ZIP file is not a torch checkpoint: it has no data.pkl{}",
         names.empty() ? "" : ", only " + join_some(names));
  }
  std::string const& root = *folder;
  container result;
  if (zip::entry const* order = records->find(root + "byteorder"))
    result.big_endian = trimmed(records->read(*order, 64)) == "big";
  zip::entry const& pickled = *records->find(root + "data.pkl");
  byte_cursor input{records->open(pickled), pickled.size, "the pickle"};
  result.root = pickle::read(input, result.objects);
  for (zip::entry const& record : records->entries()) {
    if (record.size == 0 || !record.name.starts_with(root)) continue;
    std::string name = record.name.substr(root.size());
    // TorchScript keeps the weights of a frozen model among its constants.
    if (name.starts_with("data/") || name.starts_with("constants/")) result.storage_records.push_back(std::move(name));
  }
  result.list_checksums = [records] {
    std::vector<checksummed_bytes> all;
    for (zip::entry const& record : records->entries()) {
      if (record.crc != 0) all.push_back({record.name, records->open(record), record.size, record.crc});
    }
    return all;
  };
  result.locate = [records, root](storage_id const& id) {
    zip::entry const* const record = records->find(root + "data/" + id.key);
    if (record == nullptr)
      fail(errc::corrupt_file, "its storage, the record data/{}, is missing from the file", id.key);
    if (record->size < id.bytes) {
      fail(errc::corrupt_file, "its storage data/{} is cut short by {}: it has {} of {}", id.key,
           counted(id.bytes - record->size, "byte"), record->size, id.bytes);
    }
    return records->open(*record);
  };
  return result;
}

container open_legacy_container(location const& file, std::uint64_t size) {
  container result;
  heap& objects = result.objects;
  byte_cursor input{file, size, "the pickle"};
  // The magic number, the format's version and a description of the saving machine come first.
  for (int skipped = 0; skipped < 3; ++skipped) pickle::read(input, objects);
  std::vector<item> references;
  result.root = pickle::read(input, objects, &references);
  item const keys = pickle::read(input, objects);

  // Element sizes appear only in the references, so even storages outside the weights are needed to find the next.
  std::map<std::string, storage_id, std::less<>> declared;
  for (item const reference : references) {
    storage_id const id = read_storage_id(objects, reference);
    declared.emplace(id.key, id);
  }
  struct placed {
    std::uint64_t offset, bytes;
  };
  auto const places = std::make_shared<std::map<std::string, placed>>();
  std::uint64_t offset = input.position();
  for (std::uint64_t next = offset; item const key : objects.sequence(keys)) {
    auto const found = declared.find(objects.text(key));
    if (found == declared.end() || next >= size) break;
    file.announce(next, 8);
    next = checked_add(next + 8, found->second.bytes);
  }
  for (item const key : objects.sequence(keys)) {
    auto const found = declared.find(objects.text(key));
    if (found == declared.end())
      fail(errc::corrupt_file, "the storage '{}' is listed, but no tensor describes it", objects.text(key));
    storage_id const& id = found->second;
    std::uint64_t const data = checked_add(offset, 8);
    if (data <= size) {
      auto const count = little_at<std::uint64_t>(file.read(offset, 8), 0);
      if (count != id.bytes / traits_of(id.type).block_bytes) {
        fail(errc::corrupt_file, "the storage '{}' claims {} elements, but its tensors describe {} bytes", id.key,
             count, id.bytes);
      }
    }
    places->emplace(id.key, placed{data, id.bytes});
    offset = checked_add(data, id.bytes);
  }
  result.size = size;
  result.missing_bytes = offset - std::min(offset, size);
  result.locate = [places, file](storage_id const& id) {
    auto const found = places->find(id.key);
    if (found == places->end() || found->second.bytes < id.bytes)
      fail(errc::corrupt_file, "its storage '{}' is missing from the file", id.key);
    return file.after(found->second.offset);
  };
  return result;
}

}  // namespace gpudiff::torch
