#pragma once

#include <memory>
#include <mutex>

#include "formats/source.hpp"
#include "io/descriptor.hpp"

namespace gpudiff {

/// An unnamed file in TMPDIR that holds unpacked or rearranged copies. It is made on first use.
class spill_file final : public source {
 public:
  [[nodiscard]] std::string origin() const override { return "a temporary file"; }
  [[nodiscard]] std::unique_ptr<reader> open(std::uint64_t offset, std::uint64_t bytes) const override;

  /// Returns where that many bytes may be written.
  std::uint64_t reserve(std::uint64_t bytes);
  void write(std::uint64_t offset, byte_view bytes);

 private:
  std::mutex mutex_;
  descriptor file_;
  std::uint64_t size_ = 0;
};

/// Random access to `bytes` of a sequential source, which are copied to `spill` when they are first read.
location spilled(location inner, std::uint64_t bytes, std::shared_ptr<spill_file> spill);

}  // namespace gpudiff
