#include "engine/file_hashes.hpp"

// The plain functions link without OpenSSL's providers, which would load configuration and modules at run time.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

#include <algorithm>
#include <array>

#include "core/parallel.hpp"

namespace gpudiff {
namespace {

std::string sha256_of(engine& runner, input_file const& file, std::uint64_t offset, std::uint64_t end) {
  SHA256_CTX state;
  SHA256_Init(&state);
  std::vector<std::byte> buffer(256 << 10);
  for (; offset < end; offset += buffer.size()) {
    runner.watcher().throw_if_stopped();
    buffer.resize(std::min<std::uint64_t>(buffer.size(), end - offset));
    file.read(offset, buffer);
    SHA256_Update(&state, buffer.data(), buffer.size());
    runner.count_host_read(buffer.size());
  }
  std::array<unsigned char, SHA256_DIGEST_LENGTH> hash{};
  SHA256_Final(hash.data(), &state);
  return to_hex(std::as_bytes(std::span{hash}));
}

}  // namespace

file_hashes hash_file(engine& runner, input_file const& file, bool is_safetensors) {
  return with_context(file.path(), [&] {
    file_hashes hashes;
    runner.expect(file.size() * (is_safetensors ? 2 : 1));
    parallel_for(is_safetensors ? 2 : 1, runner.threads(), [&](std::size_t chain) {
      std::uint64_t header = 0;
      if (chain == 0) {
        hashes.sha256 = sha256_of(runner, file, 0, file.size());
      } else {
        file.read(0, std::as_writable_bytes(std::span{&header, 1}));
        hashes.autov3 = sha256_of(runner, file, sizeof header + header, file.size()).substr(0, 12);
      }
    });
    hashes.autov2 = hashes.sha256.substr(0, 10);
    if (file.size() >= 0x200000) hashes.autov1 = sha256_of(runner, file, 0x100000, 0x110000).substr(0, 8);
    return hashes;
  });
}

}  // namespace gpudiff
