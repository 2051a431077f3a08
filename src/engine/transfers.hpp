#pragma once

#include <vector>

#include "core/atomic_file.hpp"
#include "formats/checkpoint.hpp"

// Gathers a batch's reads and writes, so that neighbours in a file share one system call.
namespace gpudiff {

/// Adds the file and the tensor to an error from reading.
[[noreturn]] void fail_reading(tensor const& input, error const& cause);

class read_queue {
 public:
  /// For a tensor whose source has a plain file. `offset` counts from the tensor's start.
  void add(tensor const& input, std::uint64_t offset, byte_span out);
  void flush();

 private:
  struct request {
    input_file const* file;
    std::uint64_t offset;
    byte_span out;
    tensor const* input;
  };
  std::vector<request> requests_;
  std::vector<iovec> parts_;
};

class write_queue {
 public:
  void add(std::uint64_t offset, byte_view bytes);
  void flush(atomic_file& sink);

 private:
  struct request {
    std::uint64_t offset;
    byte_view bytes;
  };
  std::vector<request> requests_;
  std::vector<iovec> parts_;
};

}  // namespace gpudiff
