#include "weights/numbers.hpp"

#include <algorithm>
#include <vector>

#include "kernels/common/floats.hpp"
#include "weights/values.hpp"

namespace gpudiff::weights {
namespace {

template <typename Combine>
number_reader combined(number_reader numbers, number_reader others, std::uint64_t run, Combine combine) {
  return [numbers = std::move(numbers), others = std::move(others), run, combine](std::uint64_t first,
                                                                                  std::span<float> out) {
    numbers(first, out);
    std::vector<float> operands(divide_up(first + out.size(), run) - first / run);
    others(first / run, operands);
    for (float const operand : operands) {
      std::size_t const size = std::min<std::uint64_t>(out.size(), run - first % run);
      for (float& number : out.first(size)) number = combine(number, operand);
      out = out.subspan(size);
      first += size;
    }
  };
}

}  // namespace

number_reader numbers_of(tensor stored) {
  return [stored = std::move(stored)](std::uint64_t first, std::span<float> out) {
    value_reader{stored, first, out.size()}.read(out);
  };
}

number_reader times(number_reader numbers, number_reader factors, std::uint64_t run) {
  return combined(std::move(numbers), std::move(factors), run, std::multiplies<float>{});
}

number_reader over(number_reader numbers, number_reader divisors, std::uint64_t run) {
  return combined(std::move(numbers), std::move(divisors), run, std::divides<float>{});
}

number_reader constant(float number) {
  return [number](std::uint64_t /*first*/, std::span<float> out) { std::fill(out.begin(), out.end(), number); };
}

number_reader e2m1_levels() {
  return [](std::uint64_t first, std::span<float> out) {
    for (float& level : out) level = kernels::decode_e2m1(static_cast<std::uint32_t>(first++));
  };
}

number_reader fields_by_group(tensor words, std::uint32_t bits, std::uint32_t added, field_order order) {
  return [words = std::move(words), bits, added, order](std::uint64_t first, std::span<float> out) {
    constexpr std::uint64_t whole_words = 32;  // So many fields of any width end at a word.
    std::uint64_t const groups = words.dims[0];
    std::uint64_t const stream_bytes = words.bytes() / groups;
    std::uint64_t const skipped = first / groups % whole_words;
    std::uint64_t const rows = out.size() / groups;
    std::uint64_t const begin = (first / groups - skipped) * bits / 8;
    std::uint64_t const bytes = std::min(stream_bytes - begin, round_up(skipped + rows, whole_words) * bits / 8);
    for (std::uint64_t group = 0; group < groups; ++group) {
      std::string const stream = words.where.read(group * stream_bytes + begin, bytes) + '\0';
      for (std::uint64_t row = 0; row < rows; ++row) {
        std::uint64_t const bit = ((skipped + row) / 8 * 8 + order[(skipped + row) % 8]) * bits;
        std::uint32_t const field = little_at<std::uint16_t>(stream, bit / 8) >> bit % 8;
        out[row * groups + group] = static_cast<float>((field + added) & ((1U << bits) - 1));
      }
    }
  };
}

}  // namespace gpudiff::weights
