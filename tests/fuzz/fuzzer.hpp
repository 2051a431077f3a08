#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>

#include "formats/checkpoint.hpp"
#include "io/paths.hpp"

// A parser may refuse its input with an `error`. Any other exception, a crash, a hang or a huge allocation is a bug.
#define GPUDIFF_FUZZ(parse)                                                           \
  extern "C" int LLVMFuzzerTestOneInput(std::uint8_t const* data, std::size_t size) { \
    try {                                                                             \
      parse(std::string{data, data + size});                                          \
    } catch (gpudiff::error const&) {                                                 \
      return 0;                                                                       \
    }                                                                                 \
    return 0;                                                                         \
  }

namespace gpudiff {

/// The files of a folder of tests/fixtures, as the folder `m` of a `memory_store`.
inline std::map<std::string, std::string> fixture_folder(std::string const& name) {
  std::string const folder = GPUDIFF_SOURCE_DIR "/tests/fixtures/" + name;
  std::map<std::string, std::string> files;
  for (std::string const& file : list_folder(folder))
    files["m/" + file] = read_whole_file(join_path(folder, file), 1 << 20);
  return files;
}

/// Reads both ends of the first tensors, which is where a wrong offset or stride shows.
inline void read_ends(checkpoint const& index) {
  for (std::size_t i = 0; i < std::min<std::size_t>(index.tensors.size(), 32); ++i) {
    tensor const& entry = index.tensors[i];
    std::uint64_t const bytes = std::min<std::uint64_t>(entry.bytes(), 4096);
    if (bytes == 0) continue;
    static_cast<void>(entry.where.read(0, bytes));
    static_cast<void>(entry.where.read(entry.bytes() - bytes, bytes));
  }
}

}  // namespace gpudiff
