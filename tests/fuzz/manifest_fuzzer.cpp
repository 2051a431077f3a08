#include "io/local_store.hpp"
#include "jobs/manifest.hpp"
#include "tests/fuzz/fuzzer.hpp"

namespace gpudiff {

/// Stops before planning, which would list whatever folders a glob names.
void parse(std::string const& bytes) { parse_manifest(bytes, "folder", local_store()); }

}  // namespace gpudiff

GPUDIFF_FUZZ(gpudiff::parse)
