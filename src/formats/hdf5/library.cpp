// All that calls the HDF5 library. It runs in a process that ends after one file, so nothing is closed on an error.
#include "formats/hdf5/listing.hpp"

#include "core/error.hpp"

#ifndef GPUDIFF_HAS_HDF5
namespace gpudiff::hdf5 {

array list_datasets(byte_fetcher const& /*fetch*/, std::uint64_t /*size*/) {
  fail(errc::unsupported, "this is an HDF5 file, and this gpudiff was built without the HDF5 library (libhdf5-dev)");
}

}  // namespace gpudiff::hdf5
#else
#include <hdf5.h>
#if __has_include(<H5FDdevelop.h>)
#include <H5FDdevelop.h>
#endif

#include <algorithm>
#include <cstring>

#include "core/ranges.hpp"
#include "core/shape.hpp"
#include "formats/limits.hpp"

namespace gpudiff::hdf5 {
namespace {

/// The library's driver for a file whose bytes come from a function.
struct fetched_file {
  H5FD_t base;
  byte_fetcher const* fetch;
  std::uint64_t size;
  haddr_t end_of_addresses;

  static fetched_file* of(H5FD_t const* file) {
    return reinterpret_cast<fetched_file*>(const_cast<H5FD_t*>(file));
  }  // NOLINT(*-const-cast)
};

H5FD_class_t driver_class() {
  H5FD_class_t driver{};
#ifdef H5FD_CLASS_VERSION
  driver.version = H5FD_CLASS_VERSION;
  driver.value = H5_VFD_RESERVED + 1;
#endif
  driver.name = "gpudiff";
  driver.maxaddr = INT64_MAX;
  driver.fc_degree = H5F_CLOSE_WEAK;
  driver.fapl_size = sizeof(fetched_file);
  driver.open = [](char const* /*name*/, unsigned /*flags*/, hid_t access, haddr_t /*most*/) {
    return &(new fetched_file{*static_cast<fetched_file const*>(H5Pget_driver_info(access))})->base;
  };
  driver.close = [](H5FD_t* file) {
    delete fetched_file::of(file);
    return 0;
  };
  driver.get_eoa = [](H5FD_t const* file, H5FD_mem_t /*kind*/) { return fetched_file::of(file)->end_of_addresses; };
  driver.set_eoa = [](H5FD_t* file, H5FD_mem_t /*kind*/, haddr_t end) {
    fetched_file::of(file)->end_of_addresses = end;
    return 0;
  };
  driver.get_eof = [](H5FD_t const* file, H5FD_mem_t /*kind*/) -> haddr_t { return fetched_file::of(file)->size; };
  driver.read = [](H5FD_t* file, H5FD_mem_t /*kind*/, hid_t /*transfer*/, haddr_t offset, std::size_t bytes,
                   void* out) {
    return (*fetched_file::of(file)->fetch)(offset, {static_cast<std::byte*>(out), bytes}) ? 0 : -1;
  };
  driver.write = [](H5FD_t*, H5FD_mem_t, hid_t, haddr_t, std::size_t, void const*) { return -1; };
  return driver;
}

/// Throws the innermost of the library's errors.
template <typename Result>
Result checked(Result result) {
  if (result >= 0) return result;
  std::string reason;
  auto const take = [](unsigned depth, H5E_error2_t const* entry, void* text) {
    if (depth == 0 && entry->desc != nullptr) *static_cast<std::string*>(text) = entry->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, take, &reason);
  if (contains(reason, "version"))
    fail(errc::unsupported,
         "the HDF5 file is damaged, or newer than gpudiff's HDF5 {}.{}; `h5repack --high=2` makes it older: {}",
         H5_VERS_MAJOR, H5_VERS_MINOR, reason);
  fail(errc::corrupt_file, "the HDF5 file is damaged: {}", reason);
}

/// Empty for a type that is no plain number.
std::string numpy_code_of(hid_t type, hid_t dataset) {
  std::size_t const bytes = H5Tget_size(type);
  H5T_class_t const kind = H5Tget_class(type);
  if (kind == H5T_INTEGER && H5Tget_precision(type) == 8 * bytes)
    return formatted("{}{}", H5Tget_sign(type) == H5T_SGN_NONE ? 'u' : 'i', bytes);
  if (kind == H5T_ENUM && bytes == 1 && H5Tget_nmembers(type) == 2) return "b1";
  constexpr std::size_t bfloat_bias = 127;
  if (kind == H5T_FLOAT && bytes == 2 && H5Tget_ebias(type) == bfloat_bias) return "ml_dtypes.bfloat16";
  if (kind == H5T_FLOAT && bytes <= 8) return formatted("f{}", bytes);
  // Keras saves BF16 as opaque pairs of bytes, with an attribute that says so.
  return kind == H5T_OPAQUE && bytes == 2 && H5Aexists(dataset, "dtype") > 0 ? "ml_dtypes.bfloat16" : "";
}

void add_chunks(hid_t dataset, hid_t creation, hid_t space, std::size_t rank, object& entry) {
  std::vector<hsize_t> sizes(rank);
  checked(H5Pget_chunk(creation, static_cast<int>(rank), sizes.data()));
  entry.add("chunk", shape{sizes.begin(), sizes.end()});
  array filters;
  for (int i = 0, count = checked(H5Pget_nfilters(creation)); i < count; ++i) {
    std::size_t no_values = 0;
    filters.emplace_back(
        checked(H5Pget_filter2(creation, static_cast<unsigned>(i), nullptr, &no_values, nullptr, 0, nullptr, nullptr)));
  }
  entry.add("filters", std::move(filters));
  hsize_t count = 0;
  checked(H5Dget_num_chunks(dataset, space, &count));
  array chunks;
  for (hsize_t i = 0; i < count; ++i) {
    unsigned skipped = 0;
    haddr_t offset = 0;
    hsize_t bytes = 0;
    checked(H5Dget_chunk_info(dataset, space, i, sizes.data(), &skipped, &offset, &bytes));
    chunks.emplace_back(array{shape{sizes.begin(), sizes.end()}, offset, bytes, skipped});
  }
  entry.add("chunks", std::move(chunks));
}

void add_storage(hid_t dataset, hid_t type, object& entry) {
  hid_t const creation = checked(H5Dget_create_plist(dataset));
  H5D_layout_t const layout = checked(H5Pget_layout(creation));
  if (layout == H5D_VIRTUAL || H5Pget_external_count(creation) != 0)
    return entry.add("unread", "its values are in another file");
  hid_t const space = checked(H5Dget_space(dataset));
  std::vector<hsize_t> dims(static_cast<std::size_t>(checked(H5Sget_simple_extent_ndims(space))));
  checked(H5Sget_simple_extent_dims(space, dims.data(), nullptr));
  if (H5Sget_simple_extent_type(space) == H5S_NULL) dims = {0};
  shape const sizes{dims.begin(), dims.end()};
  entry.add("dims", sizes);
  std::vector<std::byte> bytes(H5Tget_size(type));
  if (H5Pget_fill_value(creation, type, bytes.data()) >= 0) entry.add("fill", to_hex(bytes));
  if (layout == H5D_CHUNKED) add_chunks(dataset, creation, space, dims.size(), entry);
  if (layout == H5D_CONTIGUOUS && H5Dget_storage_size(dataset) != 0) entry.add("offset", H5Dget_offset(dataset));
  if (layout == H5D_COMPACT) {
    constexpr std::uint64_t most_compact = 1 << 16;
    std::uint64_t const size = checked_multiply(byte_size(dtype::u8, sizes), bytes.size());
    if (size > most_compact) fail(errc::corrupt_file, "the HDF5 file is damaged: a compact dataset is too large");
    bytes.resize(size);
    checked(H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, bytes.data()));
    entry.add("hex", to_hex(bytes));
  }
  H5Sclose(space);
  H5Pclose(creation);
}

void add_dataset(hid_t file, std::string const& name, array& found) {
  hid_t const opened = checked(H5Oopen(file, name.c_str(), H5P_DEFAULT));
  if (H5Iget_type(opened) == H5I_DATASET) {
    hid_t const type = checked(H5Dget_type(opened));
    object entry{{"name", name}, {"type", numpy_code_of(type, opened)}, {"is_text", H5Tget_class(type) == H5T_STRING}};
    if (entry["type"].text().empty()) {
      entry.add("unread", "its values are no plain numbers");
    } else {
      entry.add("big_endian", H5Tget_order(type) == H5T_ORDER_BE);
      add_storage(opened, type, entry);
    }
    found.emplace_back(std::move(entry));
    H5Tclose(type);
  }
  H5Oclose(opened);
}

}  // namespace

array list_datasets(byte_fetcher const& fetch, std::uint64_t size) {
  H5dont_atexit();
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  checked(H5PLset_loading_state(0));
  H5FD_class_t const driver = driver_class();
  fetched_file const settings{{}, &fetch, size, 0};
  hid_t const access = checked(H5Pcreate(H5P_FILE_ACCESS));
  checked(H5Pset_driver(access, checked(H5FDregister(&driver)), &settings));
  hid_t const file = checked(H5Fopen("/", H5F_ACC_RDONLY, access));
  using link_list = std::vector<std::pair<std::string, H5L_type_t>>;
  link_list links;
  auto const take = [](hid_t /*group*/, char const* name, H5L_info_t const* link, void* all) {
    static_cast<link_list*>(all)->emplace_back(name, link->type);
    return static_cast<link_list*>(all)->size() > limits::tensors ? 1 : 0;
  };
  if (checked(H5Lvisit(file, H5_INDEX_NAME, H5_ITER_NATIVE, take, &links)) != 0)
    fail(errc::unsupported, "it has more than the limit of {} objects", with_commas(limits::tensors));
  array found;
  for (auto const& [name, kind] : links) {
    // A soft link is another name for what is listed under its own.
    if (kind == H5L_TYPE_HARD) add_dataset(file, name, found);
    if (kind != H5L_TYPE_HARD && kind != H5L_TYPE_SOFT)
      found.emplace_back(object{{"name", name}, {"unread", "it is a link to another file"}});
  }
  return found;
}

}  // namespace gpudiff::hdf5
#endif
