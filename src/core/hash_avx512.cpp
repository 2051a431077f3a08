// Built with -mavx512f. It includes no C++ header, whose inline functions the linker could hand to other callers.
#pragma GCC diagnostic ignored "-Wuninitialized"  // A false alarm inside GCC 12's intrinsics.
#define XXH_INLINE_ALL
#include <xxhash.h>

namespace gpudiff {

void hash_with_avx512(void const* data, size_t size, void* canonical) {
  XXH128_canonicalFromHash(static_cast<XXH128_canonical_t*>(canonical), XXH3_128bits(data, size));
}

}  // namespace gpudiff
