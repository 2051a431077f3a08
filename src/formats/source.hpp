#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "core/bytes.hpp"
#include "io/store.hpp"

namespace gpudiff {

/// How a source is best read. The engine schedules to suit.
enum class access {
  random,      ///< any range costs only its own bytes
  gather,      ///< strided: ranges should be large
  sequential,  ///< compressed: reaching an offset costs every byte before it
};

/// Gives one range of a source from front to back. For one thread.
class reader {
 public:
  virtual ~reader() = default;
  /// Fills `out` with the next bytes, or throws.
  virtual void read(byte_span out) = 0;
};

/// Little-endian, row-major bytes. Strides, compression, byte order and sharding end behind this. Thread-safe.
class source {
 public:
  virtual ~source() = default;

  [[nodiscard]] virtual access pattern() const = 0;
  /// The file to name in an error.
  [[nodiscard]] virtual std::string origin() const = 0;
  /// The reader must not outlive the source.
  [[nodiscard]] virtual std::unique_ptr<reader> open(std::uint64_t offset, std::uint64_t bytes) const = 0;
  /// The file whose bytes these are, offset for offset, if there is one. Reads of neighbours are then merged.
  [[nodiscard]] virtual input_file const* plain_file() const { return nullptr; }
};

/// Bytes that start somewhere in a source.
struct location {
  std::shared_ptr<source const> data;
  std::uint64_t offset = 0;

  [[nodiscard]] location after(std::uint64_t bytes) const { return {data, offset + bytes}; }
  [[nodiscard]] std::unique_ptr<reader> open(std::uint64_t skipped, std::uint64_t bytes) const {
    return data->open(offset + skipped, bytes);
  }
  /// For headers and other small things.
  [[nodiscard]] std::string read(std::uint64_t skipped, std::size_t bytes) const;
  /// Says that such a read will follow, so that many need not each wait for a distant server in turn.
  void announce(std::uint64_t skipped, std::size_t bytes) const;
};

location whole_file(std::shared_ptr<input_file const> file);
location in_memory(std::string bytes);

}  // namespace gpudiff
