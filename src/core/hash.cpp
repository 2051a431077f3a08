#include "core/hash.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cstring>

#include "core/cpu_features.hpp"

namespace gpudiff {

#ifdef __x86_64__
void hash_with_avx2(void const* data, std::size_t size, void* canonical);
void hash_with_avx512(void const* data, std::size_t size, void* canonical);
#endif

namespace {

hash128 canonical(XXH128_hash_t hash) {
  XXH128_canonical_t bytes;
  XXH128_canonicalFromHash(&bytes, hash);
  hash128 result;
  std::memcpy(result.data(), bytes.digest, result.size());
  return result;
}

}  // namespace

hash128 hash_bytes(std::span<std::byte const> bytes) {
#ifdef __x86_64__
  if (has_avx2()) {
    hash128 result;
    (has_avx512_at_full_clock() ? hash_with_avx512 : hash_with_avx2)(bytes.data(), bytes.size(), result.data());
    return result;
  }
#endif
  return canonical(XXH3_128bits(bytes.data(), bytes.size()));
}

std::string to_hex(std::span<std::byte const> bytes) {
  constexpr char const* digits = "0123456789abcdef";
  std::string text;
  for (std::byte const byte : bytes) {
    text += digits[std::to_integer<unsigned>(byte) >> 4];
    text += digits[std::to_integer<unsigned>(byte) & 15];
  }
  return text;
}

struct hash_stream::state {
  XXH3_state_t xxh;
};

hash_stream::hash_stream() : state_{std::make_unique<state>()} { XXH3_128bits_reset(&state_->xxh); }
hash_stream::hash_stream(hash_stream&& other) noexcept = default;
hash_stream& hash_stream::operator=(hash_stream&& other) noexcept = default;
hash_stream::~hash_stream() = default;

void hash_stream::add(std::span<std::byte const> bytes) {
  if (!bytes.empty()) XXH3_128bits_update(&state_->xxh, bytes.data(), bytes.size());
}

hash128 hash_stream::finish() const { return canonical(XXH3_128bits_digest(&state_->xxh)); }

}  // namespace gpudiff
