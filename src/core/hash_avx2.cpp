// Built with -mavx2. It includes no C++ header, whose inline functions the linker could hand to other callers.
#define XXH_INLINE_ALL
#include <xxhash.h>

namespace gpudiff {

void hash_with_avx2(void const* data, size_t size, void* canonical) {
  XXH128_canonicalFromHash(static_cast<XXH128_canonical_t*>(canonical), XXH3_128bits(data, size));
}

}  // namespace gpudiff
