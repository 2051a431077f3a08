#include "remote/transport.hpp"

#include <cinttypes>
#include <cstdio>

#include "core/text.hpp"

namespace gpudiff::remote {

void reply::add_header_line(std::string_view line) {
  if (line.starts_with("HTTP/")) {
    *this = {.status = std::atol(std::string{line.substr(line.find(' ') + 1)}.c_str())};
  } else if (std::size_t const colon = line.find(':'); colon != std::string_view::npos) {
    headers[lower_case(line.substr(0, colon))] = trimmed(line.substr(colon + 1));
  }
}

bool reply::add_body(std::string_view data, std::optional<wanted_range> const& wanted) {
  constexpr std::size_t largest_listing = 64 << 20;
  constexpr std::size_t largest_refusal = 64 << 10;
  if (!wanted || !is_success()) {
    body += data;
    has_excess = body.size() > (is_success() ? largest_listing : largest_refusal);
    return !has_excess;
  }
  std::size_t const fitting = std::min(data.size(), wanted->into.size() - received);
  std::memcpy(wanted->into.data() + received, data.data(), fitting);
  received += fitting;
  has_excess = fitting != data.size();
  return !has_excess;
}

std::string reply::header(std::string_view name) const {
  auto const found = headers.find(name);
  return found != headers.end() ? found->second : std::string{};
}

std::optional<content_range> reply::range() const {
  std::uint64_t first = 0, last = 0, total = 0;
  if (std::sscanf(header("content-range").c_str(), "bytes %" SCNu64 "-%" SCNu64 "/%" SCNu64, &first, &last, &total) !=
          3 ||
      last < first || last >= total)
    return std::nullopt;
  return content_range{first, last - first + 1, total};
}

}  // namespace gpudiff::remote
