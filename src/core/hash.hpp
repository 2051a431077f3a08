#pragma once

#include <array>
#include <memory>
#include <span>
#include <string>
#include <string_view>

// Hashes stay on the host whatever the backend: the bytes are in the reading thread's cache, and XXH3 is a serial
// chain.
namespace gpudiff {

/// An XXH3-128 value in its canonical order, most significant byte first.
using hash128 = std::array<std::byte, 16>;

hash128 hash_bytes(std::span<std::byte const> bytes);
std::string to_hex(std::span<std::byte const> bytes);
inline std::string hex_hash(std::string_view text) { return to_hex(hash_bytes(std::as_bytes(std::span{text}))); }

/// XXH3-128 of everything added.
class hash_stream {
 public:
  hash_stream();
  hash_stream(hash_stream&& other) noexcept;
  hash_stream& operator=(hash_stream&& other) noexcept;
  ~hash_stream();

  void add(std::span<std::byte const> bytes);
  [[nodiscard]] hash128 finish() const;

 private:
  struct state;
  std::unique_ptr<state> state_;
};

}  // namespace gpudiff
