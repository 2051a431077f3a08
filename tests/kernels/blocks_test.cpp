#include "formats/open.hpp"
#include "tests/kernels/every_backend.hpp"
#include "tests/support/source_tree.hpp"

namespace gpudiff::kernels {
namespace {

ON_EVERY_BACKEND(block_decoders);

// The fixture's values are gguf-py's, or NumPy's for the five types that gguf-py cannot decode.
TEST_P(block_decoders, give_the_reference_values) {
  checkpoint const blocks = open_checkpoint(source_tree() + "/tests/fixtures/gguf/blocks.gguf");
  checkpoint const decoded = open_checkpoint(source_tree() + "/tests/fixtures/gguf/blocks.safetensors");
  ASSERT_EQ(blocks.tensors.size(), static_cast<int>(dtype::q2_0) - static_cast<int>(dtype::q4_0) + 1);
  for (tensor const& entry : blocks.tensors) {
    // Repeated past one strip of a GPU block.
    tile_data tile{entry.type};
    std::string expected;
    for (int copy = 0; copy < 5; ++copy) {
      tile.bytes += entry.where.read(0, entry.bytes());
      expected += decoded.find(entry.name)->where.read(0, 4 * entry.count());
    }
    std::string const found = output_of(run({.kind = kernel::transform}, tile, {}, dtype::f32));
    EXPECT_TRUE(reference::decode(dtype::f32, found) == reference::decode(dtype::f32, expected)) << entry.name;
    // Where ggml and NumPy disagree on the sign of a zero, the backends must still agree with each other.
    lane_.swap(portable_);
    EXPECT_TRUE(output_of(run({.kind = kernel::transform}, tile, {}, dtype::f32)) == found) << entry.name;
    lane_.swap(portable_);
  }
}

}  // namespace
}  // namespace gpudiff::kernels
