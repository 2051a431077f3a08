#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "formats/layout.hpp"

namespace gpudiff::zip {

using piece_sink = std::function<void(std::string_view)>;

std::uint32_t crc_of(std::string_view bytes);

/// Lays out a ZIP file record by record, with ZIP64 where sizes need it and a fixed date.
class layout_builder {
 public:
  /// Data starts at multiples of `alignment`.
  explicit layout_builder(std::uint32_t alignment = 1) : alignment_{alignment} {}

  void add(std::string const& name, std::string_view content);
  /// `produce` gives the content in pieces, so that only its packed form is held.
  void add_deflated(std::string const& name, std::function<void(piece_sink const&)> const& produce);
  /// Leaves room for a tensor's data, whose offset joins the layout's `offsets`.
  void reserve(std::string const& name, std::uint64_t bytes, std::uint32_t crc);

  file_layout finish();

 private:
  void start_record(std::string const& name, std::uint16_t method, std::uint32_t crc, std::uint64_t packed_size,
                    std::uint64_t size);
  void append(std::string_view bytes);

  std::uint32_t alignment_;
  file_layout layout_;
  std::string directory_;
  std::uint64_t records_ = 0;
};

}  // namespace gpudiff::zip
