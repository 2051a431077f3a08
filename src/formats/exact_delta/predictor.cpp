#include "formats/exact_delta/codec.hpp"

#include <algorithm>

#include "formats/views/rearranged.hpp"

namespace gpudiff::exact {

bool predicts(tensor const& base, tensor_header const& tuned) {
  return base.type == tuned.type && base.count() != 0 && base.dims.size() == tuned.dims.size() &&
         (base.dims.empty() || std::equal(base.dims.begin() + 1, base.dims.end(), tuned.dims.begin() + 1));
}

location fitted(tensor const& base, std::uint64_t bytes) {
  if (bytes <= base.bytes()) return base.where;
  std::uint64_t const more = bytes - base.bytes();
  return assembled(
      {bytes}, 1,
      {{{0}, {base.bytes()}, base.where}, {{base.bytes()}, {more}, strided(in_memory({'\0'}), 1, {more}, {0})}});
}

}  // namespace gpudiff::exact
