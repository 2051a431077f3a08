#pragma once

#include <memory>
#include <mutex>

#include "formats/source.hpp"
#include "io/descriptor.hpp"

namespace gpudiff {

/// An unnamed file in TMPDIR that holds unpacked copies of sequential sources. It is made on first use. Thread-safe.
class spill_file {
 public:
  /// Copies `bytes` from `from`, and returns where they now are.
  std::uint64_t append(location const& from, std::uint64_t bytes);
  /// For a file that one thread fills by itself, in place of `append`.
  void write(std::uint64_t offset, byte_view bytes);
  void read(std::uint64_t offset, byte_span out) const;

 private:
  std::mutex mutex_;
  descriptor file_;
  std::uint64_t size_ = 0;
};

/// Random access to `bytes` of a sequential source, which are copied to `spill` when they are first read.
location spilled(location inner, std::uint64_t bytes, std::shared_ptr<spill_file> spill);

}  // namespace gpudiff
