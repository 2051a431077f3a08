#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <string>

#include "io/descriptor.hpp"
#include "io/store.hpp"

namespace gpudiff {

/// A file that is being written, at any offsets and by any threads. Errors name the path that it is meant to get.
class output_file {
 public:
  output_file(output_file const&) = delete;
  output_file& operator=(output_file const&) = delete;
  virtual ~output_file() = default;

  /// Claims the space up front where the file system can, so that a full disk shows before the work is done.
  void reserve(std::uint64_t bytes);

  /// Takes away what permissions others have beyond these. Call it before anything is written.
  void limit_access(file_readers const& readers);

  virtual void write_parts(std::uint64_t offset, std::span<iovec> parts) { write_and_count(offset, parts); }
  void write(std::uint64_t offset, byte_view bytes);

 protected:
  explicit output_file(std::string path) : path_{std::move(path)} {}

  /// Returns how many bytes all writes that have ended, this one included, have brought.
  std::uint64_t write_and_count(std::uint64_t offset, std::span<iovec> parts);
  void sync() const;

  std::string path_;
  descriptor file_;

 private:
  std::atomic<std::uint64_t> written_ = 0;
};

}  // namespace gpudiff
