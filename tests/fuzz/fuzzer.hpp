#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "formats/checkpoint.hpp"
#include "io/paths.hpp"

// The parsers that are fuzzed. replay_test.cpp runs them in the test suite, and libfuzzer/main.cpp under libFuzzer.
namespace gpudiff::fuzz {

struct target {
  std::function<void(std::string const&)> parse;
  /// Sound inputs, from which the others are made.
  std::vector<std::string> seeds;

  /// Whether the input was taken. A parser may refuse it with an `error` or a `remote_error`. Any other exception, a
  /// crash, a hang or a huge allocation is a bug.
  [[nodiscard]] bool accepts(std::string const& input) const;
};

target adapter_target();
target archive_target();
target audit_record_target();
target dcp_target();
target delta_recipe_target();
target exact_delta_target();
target flax_target();
target folder_target();
target folder_record_target();
target gguf_target();
target hdf5_target();
target hub_replies_target();
target index_target();
target manifest_target();
target numpy_target();
target onnx_target();
target packed_target();
target pickle_target();
target ranks_target();
target resume_state_target();
target sketches_target();
target s3_replies_target();
target safetensors_target();
target shard_plan_target();
target vocabulary_target();
target web_replies_target();
target workbook_target();
target zip_target();

/// By name.
std::map<std::string, target (*)()> const& all_targets();

/// The paths that match a glob in tests/fixtures. Throws if there is none.
std::vector<std::string> fixture_paths(std::string const& pattern);
std::string read_fixture(std::string const& path);
/// The contents of the files that match these globs.
std::vector<std::string> fixtures(std::initializer_list<char const*> patterns);
/// The files of a folder of tests/fixtures, as the folder `m` of a `memory_store`.
std::map<std::string, std::string> fixture_folder(std::string const& name);

/// Reads both ends of the first tensors, which is where a wrong offset or stride shows.
void read_ends(checkpoint const& index);

}  // namespace gpudiff::fuzz
