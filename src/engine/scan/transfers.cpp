#include "engine/scan/transfers.hpp"

#include <algorithm>
#include <functional>

namespace gpudiff {

void read_queue::add(tensor const& input, std::uint64_t offset, byte_span out) {
  requests_.push_back({input.where.data->plain_file(), input.where.offset + offset, out, &input});
}

void read_queue::flush() {
  std::sort(requests_.begin(), requests_.end(), [](request const& a, request const& b) {
    return a.file != b.file ? std::less<>{}(a.file, b.file) : a.offset < b.offset;
  });
  for (auto next = requests_.begin(); next != requests_.end();) {
    request const& first = *next;
    parts_.clear();
    for (std::uint64_t end = first.offset; next != requests_.end() && next->file == first.file && next->offset == end;
         ++next) {
      parts_.push_back(io_part(next->out));
      end += next->out.size();
    }
    try {
      first.file->read_parts(first.offset, parts_);
    } catch (error const& cause) {
      fail_reading(*first.input, cause);
    }
  }
  requests_.clear();
}

void write_queue::add(output_file& sink, std::uint64_t offset, byte_view bytes) {
  requests_.push_back({&sink, offset, bytes});
}

void write_queue::flush() {
  std::sort(requests_.begin(), requests_.end(), [](request const& a, request const& b) {
    return a.sink != b.sink ? std::less<>{}(a.sink, b.sink) : a.offset < b.offset;
  });
  for (auto next = requests_.begin(); next != requests_.end();) {
    request const& first = *next;
    parts_.clear();
    for (std::uint64_t end = first.offset; next != requests_.end() && next->sink == first.sink && next->offset == end;
         ++next) {
      parts_.push_back(io_part(next->bytes));
      end += next->bytes.size();
    }
    first.sink->write_parts(first.offset, parts_);
  }
  requests_.clear();
}

}  // namespace gpudiff
