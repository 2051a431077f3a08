#include "formats/folders/vocabulary.hpp"
#include "tests/fuzz/fuzzer.hpp"

namespace gpudiff::fuzz {
namespace {

/// The input is a file's name, a space and its content.
void parse_vocabulary(std::string const& bytes) {
  std::size_t const space = std::min(bytes.find(' '), bytes.size());
  read_tokens(std::array{side_file_of(bytes.substr(0, space), bytes.substr(std::min(space + 1, bytes.size())))});
}

}  // namespace

target vocabulary_target() {
  return {parse_vocabulary,
          {R"(tokenizer.json {"model": {"vocab": [["a", 0]]}, "added_tokens": [{"id": 1, "content": "<b>"}]})",
           R"(tokenizer_config.json {"added_tokens_decoder": {"2": {"content": "<unused0>"}}})", "vocab.txt a\r\nb\n",
           "tokenizer.model \n\x05\n\x01x\x18\x02\n\x04\n\x02yz\x12"}};
}

}  // namespace gpudiff::fuzz
