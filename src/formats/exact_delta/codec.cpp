#include "formats/exact_delta/codec.hpp"

#define ZSTD_STATIC_LINKING_ONLY  // For the literal compression mode.
#include <zstd.h>

#include <memory>
#include <new>

#include "core/cpu_features.hpp"
#include "formats/limits.hpp"

namespace gpudiff::exact {
namespace {

using byte = unsigned char;

/// Contexts and planes are kept by each thread, since setting them up costs more than a tile does.
struct workspace {
  std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> packer{ZSTD_createCCtx(), ZSTD_freeCCtx};
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> unpacker{ZSTD_createDCtx(), ZSTD_freeDCtx};
  std::basic_string<char> planes;
  std::string packed;

  workspace() {
    if (!packer || !unpacker) throw std::bad_alloc{};
    // Differences have few repeats worth finding: with hardly any matching, zstd is a fast entropy coder.
    ZSTD_CCtx_setParameter(packer.get(), ZSTD_c_compressionLevel, 1);
    ZSTD_CCtx_setParameter(packer.get(), ZSTD_c_minMatch, 7);
    ZSTD_CCtx_setParameter(packer.get(), ZSTD_c_hashLog, 6);
    // A target length would otherwise switch the entropy coder off.
    ZSTD_CCtx_setParameter(packer.get(), ZSTD_c_literalCompressionMode, ZSTD_ps_enable);
  }
};

workspace& own_workspace() {
  thread_local workspace own;
  return own;
}

std::size_t checked(std::size_t result) {
  if (ZSTD_isError(result) != 0) fail(errc::corrupt_file, "the delta is damaged: {}", ZSTD_getErrorName(result));
  return result;
}

template <typename Word>
Word sign_mask(Word x) {
  return static_cast<Word>(0 - static_cast<Word>(x >> (8 * sizeof(Word) - 1)));
}

/// Flipping a negative float's magnitude bits orders floats as two's complement integers. It is its own inverse.
template <typename Word>
Word ordered(Word x, Word magnitude_bits) {
  return static_cast<Word>(x ^ (sign_mask(x) & magnitude_bits));
}

template <typename Word>
Word load(byte const* bytes, std::size_t i) {
  Word word;
  std::memcpy(&word, bytes + i * sizeof word, sizeof word);
  return word;
}

template <typename Word, bool HasBase>
void split_planes(byte const* __restrict base, byte const* __restrict tuned, std::size_t count, Word magnitude_bits,
                  byte* __restrict planes) {
  for (std::size_t i = 0; i < count; ++i) {
    Word code = load<Word>(tuned, i);
    if constexpr (HasBase) {
      auto const d = static_cast<Word>(ordered(code, magnitude_bits) - ordered(load<Word>(base, i), magnitude_bits));
      code = static_cast<Word>(static_cast<Word>(d << 1) ^ sign_mask(d));
    }
    for (std::size_t k = 0; k < sizeof(Word); ++k) planes[k * count + i] = static_cast<byte>(code >> 8 * k);
  }
}

template <typename Word, bool HasBase>
void join_planes(byte const* __restrict planes, std::size_t count, Word magnitude_bits, byte* __restrict tile) {
  for (std::size_t i = 0; i < count; ++i) {
    Word code = 0;
    for (std::size_t k = 0; k < sizeof(Word); ++k)
      code = static_cast<Word>(code | static_cast<Word>(planes[k * count + i]) << 8 * k);
    if constexpr (HasBase) {
      auto const d = static_cast<Word>(code >> 1 ^ static_cast<Word>(0 - (code & 1)));
      code = ordered(static_cast<Word>(ordered(load<Word>(tile, i), magnitude_bits) + d), magnitude_bits);
    }
    std::memcpy(tile + i * sizeof code, &code, sizeof code);
  }
}

/// Runs `loops` as the compiler vectorises them for this processor.
template <typename Loops>
void vectorised(Loops const& loops) {
#ifdef __x86_64__
  if (has_avx512_at_full_clock()) return [&]() __attribute__((flatten, target("avx512bw,avx512vl"))) {
      loops();
    }
  ();
  if (has_avx2()) return [&]() __attribute__((flatten, target("avx2"))) {
      loops();
    }
  ();
#endif
  loops();
}

/// Calls `use` with a word of the type's size that has its magnitude bits set, or none for a type that is no float.
template <typename Use>
void with_word(dtype type, Use use) {
  auto const call = [&]<typename Word>(Word all_ones) { use(static_cast<Word>(is_float(type) ? all_ones >> 1 : 0)); };
  switch (traits_of(type).block_values == 1 ? traits_of(type).block_bytes : 1) {
    case 1: return call(std::uint8_t{0xFF});
    case 2: return call(std::uint16_t{0xFFFF});
    case 4: return call(~std::uint32_t{0});
    default: return call(~std::uint64_t{0});
  }
}

}  // namespace

void encode_tile(dtype type, byte_view base, byte_view tuned, std::string& frames) {
  if (!base.empty() && std::memcmp(base.data(), tuned.data(), tuned.size()) == 0) return;
  workspace& own = own_workspace();
  own.planes.resize(tuned.size());
  with_word(type, [&]<typename Word>(Word magnitude_bits) {
    std::size_t const count = tuned.size() / sizeof(Word);
    auto const* const from = reinterpret_cast<byte const*>(base.data());
    auto const* const to = reinterpret_cast<byte const*>(tuned.data());
    auto* const planes = reinterpret_cast<byte*>(own.planes.data());
    vectorised([=] {
      if (base.empty()) {
        split_planes<Word, false>(from, to, count, magnitude_bits, planes);
      } else {
        split_planes<Word, true>(from, to, count, magnitude_bits, planes);
      }
    });
    // Each plane is a zstd frame of its own, so that it gets its own code table.
    own.packed.resize(ZSTD_compressBound(count));
    for (std::size_t k = 0; k < sizeof(Word); ++k) {
      // The lowest plane is the noisiest, so the search for matches takes long strides through it.
      ZSTD_CCtx_setParameter(own.packer.get(), ZSTD_c_targetLength, k == 0 ? 64 : 0);
      frames.append(own.packed, 0,
                    checked(ZSTD_compress2(own.packer.get(), own.packed.data(), own.packed.size(),
                                           &own.planes[k * count], count)));
    }
  });
}

void decode_tile(dtype type, std::string_view frame, bool has_base, byte_span tile) {
  if (frame.empty() && has_base) return;
  workspace& own = own_workspace();
  own.planes.resize(tile.size());
  if (checked(ZSTD_decompressDCtx(own.unpacker.get(), own.planes.data(), tile.size(), frame.data(), frame.size())) !=
      tile.size()) {
    fail(errc::corrupt_file, "the delta is damaged: a frame is too short");
  }
  with_word(type, [&]<typename Word>(Word magnitude_bits) {
    auto const* const planes = reinterpret_cast<byte const*>(own.planes.data());
    auto* const words = reinterpret_cast<byte*>(tile.data());
    vectorised([=, count = tile.size() / sizeof(Word)] {
      if (has_base) {
        join_planes<Word, true>(planes, count, magnitude_bits, words);
      } else {
        join_planes<Word, false>(planes, count, magnitude_bits, words);
      }
    });
  });
}

std::string pack_text(std::string_view text) {
  workspace fresh;
  ZSTD_CCtx_reset(fresh.packer.get(), ZSTD_reset_parameters);
  ZSTD_CCtx_setParameter(fresh.packer.get(), ZSTD_c_checksumFlag, 1);
  std::string packed(ZSTD_compressBound(text.size()), '\0');
  packed.resize(checked(ZSTD_compress2(fresh.packer.get(), packed.data(), packed.size(), text.data(), text.size())));
  if (text.size() > 2 * limits::header_bytes || packed.size() > limits::header_bytes)
    fail(errc::unsupported, "the delta's index would be past the limit of {}, and could not be read",
         human_bytes(limits::header_bytes));
  return packed;
}

std::string unpack_text(std::string_view packed) {
  unsigned long long const size = ZSTD_getFrameContentSize(packed.data(), packed.size());
  if (size > 2 * limits::header_bytes) fail(errc::corrupt_file, "the delta is damaged: its index cannot be unpacked");
  std::string text(size, '\0');
  checked(ZSTD_decompress(text.data(), text.size(), packed.data(), packed.size()));
  return text;
}

}  // namespace gpudiff::exact
