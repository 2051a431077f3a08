#include "engine/host_reads.hpp"

// The plain functions link without OpenSSL's providers, which would load configuration and modules at run time.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

#include <algorithm>
#include <array>

#include "core/parallel.hpp"
#include "engine/scan/transfers.hpp"
#include "kernels/cpu/scalar_kernels.hpp"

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

std::span<double const> value_reader::next_tile() {
  auto const count =
      static_cast<std::uint32_t>(std::min<std::uint64_t>(kernels::tile_elements, input_.count() - position_));
  position_ += count;
  kernels::operand const stored = kernels::make_operand(input_.type, 0);
  std::vector<std::uint64_t> aligned(kernels::padded_bytes(input_.type, count) / sizeof(std::uint64_t));
  try {
    if (!reader_) reader_ = input_.where.open(0, input_.bytes());
    reader_->read(std::as_writable_bytes(std::span{aligned}).first(bytes_of(input_.type, count)));
  } catch (error const& cause) {
    fail_reading(input_, cause);
  }
  kernels::elements source{reinterpret_cast<kernels::u8 const*>(aligned.data()), input_.type, stored.block_bytes};
  std::vector<float> decoded(stored.blocked ? round_up(count, stored.block_values) : 0);
  if (stored.blocked) {
    kernels::scalar_widen(stored, source.data, count, decoded.data());
    source = {reinterpret_cast<kernels::u8 const*>(decoded.data()), dtype::f32, sizeof(float)};
  }
  values_.resize(count);
  for (std::uint32_t i = 0; i < count; ++i) values_[i] = source.real(i);
  return values_;
}

double value_in_tile(dtype type, byte_view bytes, std::uint32_t index) {
  kernels::operand const stored = kernels::make_operand(type, 0);
  auto const* const data = reinterpret_cast<kernels::u8 const*>(bytes.data());
  if (!stored.blocked) return kernels::elements{data, type, stored.block_bytes}.real(index);
  std::vector<float> block(stored.block_values);
  kernels::scalar_widen(stored, data + std::size_t{index / stored.block_values} * stored.block_bytes,
                        stored.block_values, block.data());
  return block[index % stored.block_values];
}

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
