#include "core/json.hpp"
#include "formats/open.hpp"
#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

std::string gguf_fixture(std::string const& name) { return GPUDIFF_SOURCE_DIR "/tests/fixtures/" + name + ".gguf"; }

TEST(big_endian_gguf, any_range_reads_as_in_the_little_endian_file_whoever_wrote_it) {
  checkpoint const little = open_checkpoint(gguf_fixture("gguf_order/little"), {});
  for (std::string const maker : {"converted", "written"}) {
    checkpoint const big = open_checkpoint(gguf_fixture("gguf_order/" + maker), {});
    EXPECT_EQ(to_json(big.metadata), to_json(little.metadata));
    EXPECT_EQ(big.notices.size(), maker == "written" ? 1 : 0);
    ASSERT_EQ(big.tensors.size(), 4);
    for (tensor const& entry : big.tensors) {
      std::string const expected = little.find(entry.name)->where.read(0, entry.bytes());
      EXPECT_EQ(entry.where.read(0, entry.bytes()), expected) << maker << entry.name;
      EXPECT_EQ(entry.where.read(35, 70), expected.substr(35, 70)) << maker << entry.name;
    }
  }
}

TEST(big_endian_gguf, an_order_that_cannot_be_told_is_said) {
  EXPECT_THAT(messages_of(open_checkpoint(gguf_fixture("gguf_order/undecided"), {})),
              ElementsAre(HasSubstr("cannot be told")));
}

using gguf_metadata = workspace;

TEST_F(gguf_metadata, a_long_array_is_written_whole_and_shown_short) {
  write("m.gguf", read_file(gguf_fixture("gguf/big")));
  std::vector<std::string> tokens(100);
  for (std::size_t i = 0; i < tokens.size(); ++i) tokens[i] = "t" + std::to_string(i);
  run(R"({"op": "cast", "inputs": "m.gguf", "output": "out.safetensors"})");
  EXPECT_EQ(metadata_of("out.safetensors")["tokenizer.ggml.tokens"].text(), to_json(tokens));
  value const report = run(R"({"op": "inspect", "inputs": "m.gguf"})");
  EXPECT_EQ(to_json(report["models"].items().at(0)["metadata"]["tokenizer.ggml.tokens"]),
            R"(["t0","t1","t2","t3","t4","t5","t6","t7","... 92 more"])");
}

TEST_F(gguf_metadata, a_difference_far_into_an_array_is_found) {
  std::string bytes = read_file(gguf_fixture("gguf/little"));
  write("a.gguf", bytes);
  write("b.gguf", bytes.replace(bytes.find("t57"), 3, "x57"));
  value const report = run(R"({"op": "diff", "inputs": ["a.gguf", "b.gguf"], "check": true, "same_config": true})", 1);
  ASSERT_EQ(report["config"].items().size(), 1);
  EXPECT_EQ(number(report["config"].items()[0]["first_difference"]), 57);
}

}  // namespace
}  // namespace gpudiff
