#include "formats/views/rearranged.hpp"

#include "formats/views/view.hpp"

namespace gpudiff {
namespace {

/// `inner` with `change` applied to each unit that is read.
template <typename Change>
location mapped(char const* name, location const& inner, std::uint32_t unit, Change change) {
  return view_of(
      {name, {{inner, UINT64_MAX, unit, unit}}, access::random}, [=](std::uint64_t offset, std::uint64_t bytes) {
        return read_from(offset, [=, input = inner.open(offset, bytes)](std::uint64_t /*at*/, byte_span out) {
          if (out.size() % unit != 0) throw std::logic_error{"a read ends inside an element"};
          input->read(out);
          for (std::size_t at = 0; at < out.size(); at += unit) change(out.subspan(at, unit));
        });
      });
}

}  // namespace

location byte_swapped(location const& inner, std::uint32_t word_bytes) {
  if (word_bytes == 1) return inner;
  return mapped("byte_swapped", inner, word_bytes, [](byte_span word) { std::ranges::reverse(word); });
}

location sign_flipped(location const& inner, std::uint32_t period_bytes) {
  return mapped("sign_flipped", inner, period_bytes, [](byte_span period) { period.back() ^= std::byte{0x80}; });
}

}  // namespace gpudiff
