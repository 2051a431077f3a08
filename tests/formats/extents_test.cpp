#include <random>

#include "formats/open.hpp"
#include "formats/views/rearranged.hpp"
#include "io/local_store.hpp"
#include "models/views.hpp"
#include "tests/support/workspace.hpp"
#include "weights/decode.hpp"

namespace gpudiff {
namespace {

class extents : public workspace {
 protected:
  extents() { write("f", bytes_); }

  /// Views of a file of 64 x 48 F32 values, each with as many bytes.
  [[nodiscard]] std::vector<location> views_of(std::string const& name) const {
    location const file = whole_file(local_store()->open(path(name)));
    tensor const matrix{{"m", dtype::f32, {64, 48}}, file};
    return {
        file,
        byte_swapped(file, 4),
        sign_flipped(file, 4),
        transposed(matrix).where,
        rope_permuted(matrix, 4).where,
        rope_permuted(matrix, 4, true).where,
        strided(file, 4, {64, 48}, {0, 1}),
        plus_one(matrix).where,
        plus_one(matrix, true).where,
        converted({{"m", dtype::bf16, {64, 48}}, file}, dtype::f32).where,
        assembled(
            {64, 48}, 4,
            {{{0, 0}, {32, 48}, file.after(6144)}, {{32, 0}, {32, 16}, file}, {{32, 16}, {32, 32}, file.after(2048)}})};
  }

  std::string bytes_ = reference::sample(dtype::f32, std::size_t{64} * 48, 1);
};

TEST_F(extents, hold_all_that_a_range_of_any_view_is_made_from) {
  std::minstd_rand random{1};
  std::vector<location> const views = views_of("f");
  for (std::size_t i = 0; i < views.size(); ++i) {
    for (int round = 0; round < 10; ++round) {
      std::uint64_t const offset = 4 * (random() % 3000);
      std::uint64_t const bytes = 4 * (1 + random() % 72);
      std::vector<file_range> ranges;
      views[i].extents(offset, bytes, ranges);
      std::string kept(bytes_.size(), '\x3F');
      for (auto const& [file, begin, end] : ranges) kept.replace(begin, end - begin, bytes_, begin, end - begin);
      write("kept", kept);
      ASSERT_EQ(views_of("kept")[i].read(offset, bytes), views[i].read(offset, bytes)) << i << " at " << offset;
    }
  }
}

TEST_F(extents, of_a_permuted_head_are_that_head) {
  std::vector<file_range> ranges;
  location const permuted = views_of("f")[4];
  permuted.extents(3072, 3072, ranges);
  ASSERT_EQ(ranges.size(), 1);
  EXPECT_EQ(std::pair(ranges[0].begin, ranges[0].end), std::pair(3072UL, 6144UL));
}

TEST_F(extents, views_have_one_identity_only_with_one_recipe_and_file) {
  shell("ln f link; cp f copy");
  std::vector<location> const views = views_of("f");
  std::vector<location> const linked = views_of("link");
  std::vector<location> const copied = views_of("copy");
  std::set<hash128> all;
  for (std::size_t i = 0; i < views.size(); ++i) {
    EXPECT_EQ(views[i].data->identity(), linked[i].data->identity()) << i;
    all.insert({views[i].data->identity(), copied[i].data->identity()});
  }
  EXPECT_EQ(all.size(), 2 * views.size());
}

TEST_F(extents, a_packed_weight_shows_its_codes_and_scales_and_is_known_by_its_settings) {
  save("m/model.safetensors", {sample_tensor("w.weight", dtype::f8_e4m3, {4, 256}, 1),
                               sample_tensor("w.weight_scale", dtype::f32, {4, 1}, 2)});
  auto const open = [&] {
    return decode_weights(std::make_shared<checkpoint const>(open_checkpoint(path("m"))), "m").index;
  };
  auto const decoded = open();
  std::vector<file_range> ranges;
  decoded->tensors[0].where.extents(1024, 1024, ranges);
  std::uint64_t const end = read("m/model.safetensors").size();
  ASSERT_EQ(ranges.size(), 2);
  EXPECT_EQ(std::pair(ranges[0].begin, ranges[0].end), std::pair(end - 16 - 768, end - 16 - 512));
  EXPECT_EQ(std::pair(ranges[1].begin, ranges[1].end), std::pair(end - 16, end));
  EXPECT_EQ(open()->tensors[0].where.data->identity(), decoded->tensors[0].where.data->identity());
  write("m/config.json", R"({"quantization_config": {"quant_method": "fp8"}})");
  EXPECT_NE(open()->tensors[0].where.data->identity(), decoded->tensors[0].where.data->identity());
}

TEST(borrowed_memory, is_read_in_place_and_within_its_bounds) {
  std::string bytes = "abcdef";
  location const lent = borrowed(bytes_in(bytes));
  bytes[2] = 'X';
  EXPECT_EQ(lent.read(1, 3), "bXd");
  EXPECT_THAT(error_of([&] { return lent.read(4, 3); }), HasSubstr("past the end"));
  EXPECT_NE(lent.data->identity(), borrowed(bytes_in(bytes)).data->identity());
}

}  // namespace
}  // namespace gpudiff
