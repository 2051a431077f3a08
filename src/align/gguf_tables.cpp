#include "align/gguf_tables.hpp"

#include "core/json_read.hpp"

namespace gpudiff {

value const& gguf_tables() {
  constexpr std::string_view text =
#include "embedded/gguf.inc"
      ;
  static value const tables = parse_relaxed_json(std::string{text});
  return tables;
}

}  // namespace gpudiff
