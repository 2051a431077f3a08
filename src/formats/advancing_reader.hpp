#pragma once

#include "formats/source.hpp"

namespace gpudiff {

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

}  // namespace gpudiff
