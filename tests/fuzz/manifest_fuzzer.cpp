#include "io/local_store.hpp"
#include "jobs/manifest.hpp"
#include "tests/fuzz/fuzzer.hpp"

namespace gpudiff::fuzz {
namespace {

/// Stops before planning, which would list whatever folders a glob names.
void parse_manifest(std::string const& bytes) { parse_manifest(bytes, "folder", local_store()); }

}  // namespace

target manifest_target() { return {parse_manifest, fixtures({"../../examples/jobs.json"})}; }

}  // namespace gpudiff::fuzz
