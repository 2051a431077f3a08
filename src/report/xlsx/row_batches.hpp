#pragma once

#include <memory>
#include <optional>
#include <string>

#include "formats/source.hpp"

namespace gpudiff {

/// A part of a workbook, unpacked as it is read.
struct workbook_part {
  location data;
  std::uint64_t size;
};

/// Cuts a worksheet's XML between rows, so that a sheet of any length is parsed a piece at a time.
class row_batches {
 public:
  explicit row_batches(workbook_part const& sheet);

  /// The namespace prefix of its names, with the colon.
  [[nodiscard]] std::string const& prefix() const { return prefix_; }
  /// Some whole rows. There is at least one batch, which may be empty.
  std::optional<std::string> next();
  /// The document without its rows. Call it after the last batch.
  std::string skeleton();

 private:
  bool read_more();

  std::unique_ptr<reader> input_;
  std::uint64_t unread_;
  std::string held_, head_, prefix_;
  bool is_past_rows_ = false;
};

}  // namespace gpudiff
