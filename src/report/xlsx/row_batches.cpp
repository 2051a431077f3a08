#include "report/xlsx/row_batches.hpp"

#include <algorithm>

#include "core/error.hpp"

namespace gpudiff {

row_batches::row_batches(workbook_part const& sheet) : input_{sheet.data.open(0, sheet.size)}, unread_{sheet.size} {
  constexpr std::string_view name = "sheetData";
  std::size_t at = 0;
  std::size_t end = std::string::npos;
  while (end == std::string::npos) {
    if (!read_more()) fail(errc::unsupported, "its first sheet holds no cells; it may be a chart");
    at = held_.find(name);
    end = held_.find('>', at);
  }
  std::size_t const start = held_.rfind('<', at) + 1;
  prefix_ = held_.substr(start, at - start);
  bool const is_empty = held_[end - 1] == '/';
  head_ = held_.substr(0, is_empty ? end - 1 : end) + ">";
  held_.replace(0, end + 1, is_empty ? formatted("</{}{}>", prefix_, name) : "");
}

bool row_batches::read_more() {
  constexpr std::uint64_t least = 256 << 10;
  constexpr std::size_t most_held = 400'000'000;
  if (held_.size() > most_held) fail(errc::unsupported, "a row of it is longer than {}", human_bytes(most_held));
  // Doubling keeps the searches linear where a row is very long.
  std::size_t const bytes = std::min(unread_, std::max<std::uint64_t>(least, held_.size()));
  held_.resize(held_.size() + bytes);
  input_->read(writable_bytes_in(held_).last(bytes));
  unread_ -= bytes;
  return bytes != 0;
}

std::optional<std::string> row_batches::next() {
  if (is_past_rows_) return std::nullopt;
  std::string const end_of_row = formatted("</{}row>", prefix_);
  for (;;) {
    std::size_t cut = held_.find(formatted("</{}sheetData", prefix_));
    is_past_rows_ = cut != std::string::npos;
    if (std::size_t const last = held_.rfind(end_of_row); !is_past_rows_ && last != std::string::npos)
      cut = last + end_of_row.size();
    if (cut != std::string::npos) {
      std::string rows = held_.substr(0, cut);
      held_.erase(0, cut);
      return rows;
    }
    if (!read_more()) fail(errc::corrupt_file, "its XML is damaged: the first sheet has no end");
  }
}

std::string row_batches::skeleton() {
  while (read_more()) {
  }
  return head_ + held_;
}

}  // namespace gpudiff
