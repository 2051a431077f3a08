#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/bytes.hpp"
#include "core/hash.hpp"
#include "core/memory_view.hpp"
#include "core/shape.hpp"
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

/// A reader over `read_at(offset, out)`, for a source with random access.
template <typename ReadAt>
std::unique_ptr<reader> read_from(std::uint64_t offset, ReadAt read_at) {
  class advancing_reader final : public reader {
   public:
    advancing_reader(std::uint64_t start, ReadAt function) : offset_{start}, read_at_{std::move(function)} {}

    void read(byte_span out) override {
      read_at_(offset_, out);
      offset_ += out.size();
    }

   private:
    std::uint64_t offset_;
    ReadAt read_at_;
  };
  return std::make_unique<advancing_reader>(offset, std::move(read_at));
}

struct file_range {
  input_file const* file;
  std::uint64_t begin;
  std::uint64_t end;
};

/// Little-endian, row-major bytes. Strides, compression, byte order and sharding end behind this. Thread-safe.
class source {
 public:
  virtual ~source() = default;

  [[nodiscard]] virtual access pattern() const { return access::random; }
  /// The file to name in an error.
  [[nodiscard]] virtual std::string origin() const = 0;
  /// The reader must not outlive the source.
  [[nodiscard]] virtual std::unique_ptr<reader> open(std::uint64_t offset, std::uint64_t bytes) const = 0;
  /// Appends the parts of input files that a range is made from. They may hold more than it needs, but never less.
  virtual void extents(std::uint64_t /*offset*/, std::uint64_t /*bytes*/, std::vector<file_range>& /*out*/) const {}
  /// Two sources that exist at once have the same identity only if they have the same bytes.
  [[nodiscard]] virtual hash128 identity() const;
  /// The file whose bytes these are, offset for offset, if there is one. Reads of neighbours are then merged.
  [[nodiscard]] virtual input_file const* plain_file() const { return nullptr; }
  /// Its bytes, if they are on a GPU, where kernels read them in place.
  [[nodiscard]] virtual memory_view const* resident() const { return nullptr; }
  /// A view from `offset` on, with strides in elements, if it has a better way than reading pieces of itself.
  [[nodiscard]] virtual std::shared_ptr<source const> strided_view(std::uint64_t /*offset*/,
                                                                   std::uint32_t /*element_bytes*/,
                                                                   shape const& /*dims*/,
                                                                   shape const& /*strides*/) const {
    return nullptr;
  }
};

/// Bytes that start somewhere in a source.
struct location {
  std::shared_ptr<source const> data;
  std::uint64_t offset = 0;

  [[nodiscard]] location after(std::uint64_t bytes) const { return {data, offset + bytes}; }
  [[nodiscard]] std::unique_ptr<reader> open(std::uint64_t skipped, std::uint64_t bytes) const {
    return data->open(offset + skipped, bytes);
  }
  void extents(std::uint64_t skipped, std::uint64_t bytes, std::vector<file_range>& out) const {
    if (bytes != 0) data->extents(offset + skipped, bytes, out);
  }
  /// For headers and other small things.
  [[nodiscard]] std::string read(std::uint64_t skipped, std::size_t bytes) const;
  /// Passes its first `bytes` to `take` a piece at a time, with each piece's offset.
  void for_each_piece(std::uint64_t bytes, std::function<void(std::uint64_t, byte_view)> const& take) const;
  /// Says that a small read will follow, so that many need not each wait for a distant server in turn.
  void announce(std::uint64_t skipped, std::size_t bytes) const;
};

/// Of its first `bytes`.
hash128 hash_of(location const& where, std::uint64_t bytes);

location whole_file(std::shared_ptr<input_file const> file);
/// The caller's bytes, which are not copied, and must not change during a job. `owner` is kept while they may be read.
location borrowed(byte_view bytes, std::shared_ptr<void const> owner = nullptr);
location in_memory(std::string bytes);

}  // namespace gpudiff
