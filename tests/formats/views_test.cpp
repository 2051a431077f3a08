#include <numeric>

#include "formats/views/rearranged.hpp"
#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

std::string random_bytes(std::size_t size, std::mt19937& random) {
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

/// Copies a view one element at a time.
std::string contiguous_copy(std::string const& storage, std::size_t width, std::uint64_t start, shape const& dims,
                            shape const& strides) {
  std::string copy;
  for (std::uint64_t i = 0, count = element_count(dims); i < count; ++i) {
    std::uint64_t at = start;
    for (std::uint64_t axis = dims.size(), rest = i; axis-- > 0; rest /= dims[axis])
      at += rest % dims[axis] * strides[axis];
    copy.append(storage, at * width, width);
  }
  return copy;
}

/// Reads everything, and then a random range in two calls.
void expect_bytes(location const& view, std::string const& expected, std::size_t width, std::mt19937& random) {
  ASSERT_TRUE(view.read(0, expected.size()) == expected);
  std::size_t const count = expected.size() / width;
  std::size_t const first = random() % count;
  std::string part((1 + random() % (count - first)) * width, '\0');
  std::unique_ptr<reader> const input = view.open(first * width, part.size());
  std::size_t const cut = part.size() / width / 2 * width;
  input->read(writable_bytes_in(part).first(cut));
  input->read(writable_bytes_in(part).subspan(cut));
  ASSERT_TRUE(part == expected.substr(first * width, part.size()));
}

TEST(views, a_random_strided_view_equals_its_contiguous_copy) {
  std::mt19937 random{3};
  std::string const storage = random_bytes(4 << 20, random);
  location const stored = in_memory(storage);
  for (int round = 0; round < 300; ++round) {
    shape dims(1 + random() % 4);
    shape strides;
    for (std::uint64_t& size : dims) {
      size = 1 + random() % 7;
      strides.push_back(random() % std::array{2, 8, 100, 10000}.at(random() % 4));
    }
    std::uint32_t const width = 1U << random() % 5;
    SCOPED_TRACE(formatted("{} by {} of {} bytes", shape_text(dims), shape_text(strides), width));
    expect_bytes(strided(stored.after(3 * width), width, dims, strides),
                 contiguous_copy(storage, width, 3, dims, strides), width, random);
  }
  // Larger than a slab.
  expect_bytes(strided(stored, 8, {700, 501}, {1, 700}), contiguous_copy(storage, 8, 0, {700, 501}, {1, 700}), 8,
               random);
}

TEST(views, wide_transposed_matrices_equal_their_contiguous_copies) {
  std::mt19937 random{4};
  std::uint64_t const rows = 1031;
  std::uint64_t const columns = 2053;
  std::uint64_t const step = rows + 2;
  std::vector<std::uint64_t> storage(2 * columns * step);
  std::iota(storage.begin(), storage.end(), 0);
  std::vector<std::uint64_t> expected(2 * rows * columns);
  for (std::uint64_t i = 0; i < expected.size(); ++i)
    expected[i] = i / (rows * columns) * columns * step + i / columns % rows + i % columns * step;
  auto const text = [](std::vector<std::uint64_t> const& words) {
    return std::string{reinterpret_cast<char const*>(words.data()), 8 * words.size()};
  };
  expect_bytes(strided(in_memory(text(storage)), 8, {2, rows, columns}, {columns * step, 1, step}), text(expected), 8,
               random);
}

TEST(views, a_random_grid_of_chunks_equals_the_whole) {
  std::mt19937 random{4};
  for (int round = 0; round < 100; ++round) {
    shape const dims{1 + random() % 5, 1 + random() % 5, 1 + random() % 5};
    shape const strides{dims[1] * dims[2], dims[2], 1};
    shape const cut{random() % dims[0], random() % dims[1], random() % dims[2]};
    std::string const whole = random_bytes(2 * element_count(dims), random);
    std::vector<tensor_box> chunks(8);
    for (std::size_t i = 0; i < chunks.size(); ++i) {
      std::uint64_t start = 0;
      for (std::size_t axis = 0; axis < 3; ++axis) {
        bool const upper = (i >> axis & 1) != 0;
        chunks[i].corner.push_back(upper ? cut[axis] : 0);
        chunks[i].dims.push_back(upper ? dims[axis] - cut[axis] : cut[axis]);
        start += chunks[i].corner[axis] * strides[axis];
      }
      chunks[i].where = in_memory(contiguous_copy(whole, 2, start, chunks[i].dims, strides));
    }
    expect_bytes(assembled(dims, 2, chunks), whole, 2, random);
  }
}

TEST(views, chunks_must_cover_their_tensor_exactly) {
  location const any = in_memory("12345678");
  EXPECT_THAT(error_of([&] { assembled({4}, 1, {{{0}, {2}, any}, {{3}, {1}, any}}); }), HasSubstr("gap"));
  EXPECT_THAT(error_of([&] { assembled({4}, 1, {{{0}, {2}, any}, {{1}, {2}, any}}); }), HasSubstr("overlap"));
  EXPECT_THAT(error_of([&] { assembled({4}, 1, {{{1}, {4}, any}}); }), HasSubstr("outside"));
}

}  // namespace
}  // namespace gpudiff
