#include "engine/file_hashes.hpp"

// The plain functions link without OpenSSL's providers, which would load configuration and modules at run time.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

#include <algorithm>
#include <array>

#include "core/parallel.hpp"

namespace gpudiff {
namespace {

std::string sha256_of(engine& runner, location const& file, std::uint64_t offset, std::uint64_t end) {
  SHA256_CTX state;
  SHA256_Init(&state);
  file.after(offset).for_each_piece(end - offset, [&](std::uint64_t /*done*/, byte_view piece) {
    runner.watcher().throw_if_stopped();
    SHA256_Update(&state, piece.data(), piece.size());
    runner.count_host_read(piece.size());
  });
  std::array<unsigned char, SHA256_DIGEST_LENGTH> hash{};
  SHA256_Final(hash.data(), &state);
  return to_hex(std::as_bytes(std::span{hash}));
}

}  // namespace

file_hashes hash_file(engine& runner, std::shared_ptr<input_file const> const& file, bool is_safetensors) {
  location const bytes = whole_file(file);
  file_hashes hashes;
  runner.expect(file->size() * (is_safetensors ? 2 : 1));
  parallel_for(is_safetensors ? 2 : 1, runner.threads(), [&](std::size_t chain) {
    if (chain == 0) {
      hashes.sha256 = sha256_of(runner, bytes, 0, file->size());
    } else {
      auto const header = little_at<std::uint64_t>(with_context(file->path(), [&] { return bytes.read(0, 8); }), 0);
      hashes.autov3 =
          sha256_of(runner, bytes, std::min(sizeof header + header, file->size()), file->size()).substr(0, 12);
    }
  });
  hashes.autov2 = hashes.sha256.substr(0, 10);
  if (file->size() >= 0x200000) hashes.autov1 = sha256_of(runner, bytes, 0x100000, 0x110000).substr(0, 8);
  return hashes;
}

}  // namespace gpudiff
