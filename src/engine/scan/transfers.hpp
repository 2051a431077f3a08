#pragma once

#include <functional>
#include <map>
#include <vector>

#include "formats/checkpoint.hpp"
#include "io/output_file.hpp"
#include "kernels/common/segment.hpp"

// Gathers a batch's reads and writes, so that neighbours in a file share one system call.
namespace gpudiff {

constexpr std::size_t largest_read_gap = kernels::operand_alignment;

/// The bytes to leave free before reading a file's bytes at `offset` to `place`. AMD's Zen 3 copies five times slower
/// to a place that is less than 32 bytes past its source, counted within a page.
inline std::size_t read_gap(std::uint64_t offset, std::byte const* place) {
  std::uint64_t const ahead = (reinterpret_cast<std::uintptr_t>(place) - offset) % 4096;
  return ahead != 0 && ahead < largest_read_gap ? largest_read_gap : 0;
}

class read_queue {
 public:
  /// For a tensor whose source has a plain file. `offset` counts from the tensor's start.
  void add(tensor const& input, std::uint64_t offset, byte_span out);
  void flush();

 private:
  struct pending_read {
    input_file const* file;
    std::uint64_t offset;
    byte_span out;
    tensor const* input;
  };
  std::vector<pending_read> pending_;
  std::vector<iovec> parts_;
};

/// Receives output whose size is not known in advance, such as compressed tiles, in the order of an ordered plan.
using frame_sink = std::function<void(std::string_view)>;

class write_queue {
 public:
  void add(output_file& sink, std::uint64_t offset, byte_view bytes);
  void flush();

  /// Where to append a tile's frame. Frames are held until this thread's turn.
  std::string& frames_for(frame_sink const& sink) { return frames_[&sink]; }
  [[nodiscard]] std::size_t frame_bytes() const;
  void append_frames();

 private:
  struct pending_write {
    output_file* sink;
    std::uint64_t offset;
    byte_view bytes;
  };
  std::vector<pending_write> pending_;
  std::map<frame_sink const*, std::string> frames_;
  std::vector<iovec> parts_;
};

}  // namespace gpudiff
