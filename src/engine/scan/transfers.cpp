#include "engine/scan/transfers.hpp"

#include <algorithm>
#include <functional>

namespace gpudiff {

void read_queue::add(tensor const& input, std::uint64_t offset, byte_span out) {
  pending_.push_back({input.where.data->plain_file(), input.where.offset + offset, out, &input});
}

void read_queue::flush() {
  std::ranges::sort(pending_, [](pending_read const& a, pending_read const& b) {
    return a.file != b.file ? std::less<>{}(a.file, b.file) : a.offset < b.offset;
  });
  for (auto next = pending_.begin(); next != pending_.end();) {
    pending_read const& first = *next;
    parts_.clear();
    for (std::uint64_t end = first.offset; next != pending_.end() && next->file == first.file && next->offset == end;
         ++next) {
      parts_.push_back(io_part(next->out));
      end += next->out.size();
    }
    reading(*first.input, [&] { first.file->read_parts(first.offset, parts_); });
  }
  pending_.clear();
}

void write_queue::add(output_file& sink, std::uint64_t offset, byte_view bytes) {
  pending_.push_back({&sink, offset, bytes});
}

void write_queue::flush() {
  std::ranges::sort(pending_, [](pending_write const& a, pending_write const& b) {
    return a.sink != b.sink ? std::less<>{}(a.sink, b.sink) : a.offset < b.offset;
  });
  for (auto next = pending_.begin(); next != pending_.end();) {
    pending_write const& first = *next;
    parts_.clear();
    for (std::uint64_t end = first.offset; next != pending_.end() && next->sink == first.sink && next->offset == end;
         ++next) {
      parts_.push_back(io_part(next->bytes));
      end += next->bytes.size();
    }
    first.sink->write_parts(first.offset, parts_);
  }
  pending_.clear();
}

std::size_t write_queue::frame_bytes() const {
  std::size_t bytes = 0;
  for (auto const& [sink, frames] : frames_) bytes += frames.size();
  return bytes;
}

void write_queue::append_frames() {
  for (auto& [sink, frames] : frames_) {
    (*sink)(frames);
    frames.clear();
  }
}

}  // namespace gpudiff
