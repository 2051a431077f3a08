#include "weights/candidate.hpp"

#include <algorithm>

#include "core/ranges.hpp"

namespace gpudiff::weights {

void fail_misfit(tensor_header const& part, std::string const& expected) {
  fail(errc::corrupt_file, "'{}' is {} {}, which does not fit: expected {}", part.name, name_of(part.type),
       shape_text(part.dims), expected);
}

std::optional<std::string> candidate::module_of(std::string_view leaf) const {
  if (!seen.name.ends_with(leaf)) return std::nullopt;
  std::string module = seen.name.substr(0, seen.name.size() - leaf.size());
  return module.empty() || module.ends_with('.') ? std::optional{std::move(module)} : std::nullopt;
}

tensor candidate::take(std::string const& name) {
  // One shard of a model may well lack it.
  if (!has(name)) fail(errc::unsupported, "a part is missing, such as '{}'", name);
  tensor part = *index.find(name);
  if (part.count() == 0) fail_misfit(part, "values");
  if (part.where.data->pattern() == access::sequential) part.where = spilled(part.where, part.bytes(), spill_);
  return taken_.emplace_back(std::move(part));
}

tensor candidate::take(std::string const& name, std::initializer_list<dtype_kind> kinds, shape const& dims) {
  tensor part = take(name);
  auto const fits = [](std::uint64_t wanted, std::uint64_t size) { return wanted == 0 || wanted == size; };
  if (!contains(kinds, traits_of(part.type).kind)) fail_misfit(part, "another dtype");
  if (!std::equal(dims.begin(), dims.end(), part.dims.begin(), part.dims.end(), fits))
    fail_misfit(part, contains(dims, 0U) ? counted(dims.size(), "dimension") : shape_text(dims));
  return part;
}

tensor candidate::take_matrix(std::string const& name, dtype type) {
  tensor part = take(name);
  if (part.type != type || part.dims.size() < 2) fail_misfit(part, formatted("a matrix of {}", name_of(type)));
  return part;
}

tensor candidate::take_scales(std::string const& name, dtype bytes_as) {
  tensor part = take(name);
  if (part.type == dtype::u8) part.type = bytes_as;
  if (!is_float(part.type)) fail_misfit(part, "floats");
  return part;
}

}  // namespace gpudiff::weights
