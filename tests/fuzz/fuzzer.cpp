#include "tests/fuzz/fuzzer.hpp"

#include <glob.h>

#include <algorithm>
#include <stdexcept>

#include "core/error.hpp"
#include "core/scope_exit.hpp"

namespace gpudiff::fuzz {

bool target::accepts(std::string const& input) const {
  try {
    parse(input);
    return true;
  } catch (error const&) {
    return false;
  } catch (remote_error const&) {
    return false;
  }
}

std::map<std::string, target (*)()> const& all_targets() {
  static std::map<std::string, target (*)()> const targets{
      {"adapter", adapter_target},
      {"archive", archive_target},
      {"audit_record", audit_record_target},
      {"dcp", dcp_target},
      {"delta_recipe", delta_recipe_target},
      {"exact_delta", exact_delta_target},
      {"flax", flax_target},
      {"folder", folder_target},
      {"folder_record", folder_record_target},
      {"gguf", gguf_target},
      {"hdf5", hdf5_target},
      {"hub_replies", hub_replies_target},
      {"index", index_target},
      {"manifest", manifest_target},
      {"numpy", numpy_target},
      {"onnx", onnx_target},
      {"packed", packed_target},
      {"pickle", pickle_target},
      {"ranks", ranks_target},
      {"resume_state", resume_state_target},
      {"sketches", sketches_target},
      {"s3_replies", s3_replies_target},
      {"safetensors", safetensors_target},
      {"shard_plan", shard_plan_target},
      {"vocabulary", vocabulary_target},
      {"web_replies", web_replies_target},
      {"workbook", workbook_target},
      {"zip", zip_target},
  };
  return targets;
}

std::vector<std::string> fixture_paths(std::string const& pattern) {
  glob_t found{};
  scope_exit const release{[&] { ::globfree(&found); }};
  if (::glob((GPUDIFF_SOURCE_DIR "/tests/fixtures/" + pattern).c_str(), 0, nullptr, &found) != 0)
    throw std::invalid_argument{"no fixture matches " + pattern};
  return {found.gl_pathv, found.gl_pathv + found.gl_pathc};
}

std::string read_fixture(std::string const& path) { return read_whole_file(path, 1 << 20); }

std::vector<std::string> fixtures(std::initializer_list<char const*> patterns) {
  std::vector<std::string> contents;
  for (char const* pattern : patterns) {
    for (std::string const& path : fixture_paths(pattern)) contents.push_back(read_fixture(path));
  }
  return contents;
}

std::map<std::string, std::string> fixture_folder(std::string const& name) {
  std::string const folder = fixture_paths(name).at(0);
  std::map<std::string, std::string> files;
  for (std::string const& file : list_folder(folder)) files["m/" + file] = read_fixture(join_path(folder, file));
  return files;
}

void read_ends(checkpoint const& index) {
  for (std::size_t i = 0; i < std::min<std::size_t>(index.tensors.size(), 32); ++i) {
    tensor const& entry = index.tensors[i];
    std::uint64_t const bytes = std::min<std::uint64_t>(entry.bytes(), 4096);
    if (bytes == 0) continue;
    static_cast<void>(entry.where.read(0, bytes));
    static_cast<void>(entry.where.read(entry.bytes() - bytes, bytes));
  }
}

}  // namespace gpudiff::fuzz
