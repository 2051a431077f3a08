#include "formats/torch/rebuild.hpp"

#include "core/text.hpp"
#include "formats/limits.hpp"
#include "formats/torch/dtypes.hpp"
#include "formats/views/rearranged.hpp"

namespace gpudiff::torch {
namespace {

using pickle::heap;
using pickle::item;
using pickle::kind;

constexpr std::string_view utils = "torch._utils._rebuild_";
constexpr std::string_view from_type = "torch._tensor._rebuild_from_type";

/// A view can carry flags that negate it, or its imaginary part, without touching the storage.
location with_lazy_signs(location data, dtype type, heap const& objects, item flags) {
  bool const negated = objects.get(flags, "neg").bits != 0;
  if (negated && !is_complex(type) && (!is_float(type) || word_bytes(type) == 1)) {
    fail(errc::unsupported, "a negated view of {} is unsupported", name_of(type));
  }
  if (negated) data = sign_flipped(data, word_bytes(type));
  if (is_complex(type) && objects.get(flags, "conj").bits != 0) data = sign_flipped(data, 2 * word_bytes(type));
  return data;
}

}  // namespace

bool is_tensor(heap const& objects, item found) {
  std::string_view const function = objects.function_of(found);
  return function.starts_with(utils) || function.starts_with(from_type) || is_numpy_array(objects, found);
}

tensor_call unwrap_tensor(heap const& objects, item call) {
  std::string_view function = objects.function_of(call);
  item arguments = objects.at(call, pickle::node::arguments);
  for (std::size_t depth = 0; depth < limits::nesting; ++depth) {
    if (function.starts_with(from_type)) {
      function = objects.text(objects.at(arguments, 0));
      arguments = objects.at(arguments, 2);
      continue;
    }
    if (!function.starts_with(utils)) break;
    std::string_view const what = function.substr(utils.size());
    if (!what.starts_with("parameter")) return {what, arguments};
    item const inner = objects.at(arguments, 0);
    function = objects.function_of(inner);
    arguments = objects.at(inner, pickle::node::arguments);
  }
  return {};
}

tensor rebuilder::rebuild(item call) {
  if (is_numpy_array(file_.objects, call)) return arrays_.rebuild(call);
  tensor_call const inner = unwrap_tensor(file_.objects, call);
  if (inner.what.empty()) fail(errc::corrupt_file, "its wrapper holds no tensor");
  if (inner.is_dense() || inner.what == "qtensor") return rebuild_view(inner.what, inner.arguments);
  fail(errc::unsupported,
       "it is a {}, which is unsupported: it has no dense data of its own; save it as a plain tensor",
       inner.what.starts_with("meta") ? "tensor on the meta device" : replace_all(inner.what, "_", " "));
}

tensor rebuilder::rebuild_view(std::string_view function, item arguments) {
  heap const& objects = file_.objects;
  item const reference = objects.at(arguments, 0);
  if (reference.type != kind::persistent)
    fail(errc::unsupported, "its storage is inside the pickle, which is unsupported; save it with torch.save");
  storage_id const id = read_storage_id(objects, objects.at(reference, 0));
  bool const names_dtype = function == "tensor_v3";
  std::optional<dtype> const type = names_dtype ? dtype_of_global(objects.text(objects.at(arguments, 6))) : id.type;
  if (!type) fail(errc::unsupported, "its dtype '{}' is unsupported", objects.text(objects.at(arguments, 6)));

  std::uint32_t const width = traits_of(*type).block_bytes;
  std::uint64_t const start =
      checked_add(id.view_offset, checked_multiply(heap::count(objects.at(arguments, 1), "storage offset"), width));
  shape dims = objects.counts(objects.at(arguments, 2), "dimension");
  shape const strides = objects.counts(objects.at(arguments, 3), "stride");
  if (dims.size() != strides.size())
    fail(errc::corrupt_file, "its shape {} and strides {} differ in length", shape_text(dims), shape_text(strides));
  std::uint64_t const bytes = checked_multiply(element_count(dims), width);
  std::uint64_t const span = bytes == 0 ? 0 : checked_multiply(span_of_view(dims, strides), width);
  if (bytes != 0 && checked_add(start, span) > id.bytes) {
    fail(errc::corrupt_file, "shape {} with strides {} needs {} bytes, but its storage has {}", shape_text(dims),
         shape_text(strides), start + span, id.bytes);
  }
  expanded_bytes_ = checked_add(expanded_bytes_, bytes - std::min(bytes, span));
  if (expanded_bytes_ > limits::expanded_bytes) {
    fail(errc::unsupported, "its strides expand {} to {}, past the limit of {} for a file", human_bytes(span),
         human_bytes(bytes), human_bytes(limits::expanded_bytes));
  }

  // Many views of one deflated storage would each unpack all that lies before them.
  constexpr std::uint64_t cheap_to_skip = 1 << 20;
  location data = open_storage(id, !is_row_major(dims, strides) || start > cheap_to_skip).after(bytes == 0 ? 0 : start);
  data = strided(data, width, dims, strides);
  if (file_.big_endian) data = byte_swapped(data, word_bytes(*type));
  if (function != "qtensor")
    data = with_lazy_signs(std::move(data), *type, objects, objects.at(arguments, names_dtype ? 7 : 6));
  if (*type == dtype::f4 && dims.empty()) dims = {1};
  if (!dims.empty()) dims.back() = checked_multiply(dims.back(), values_per_element(*type));
  return {{{}, *type, std::move(dims)}, std::move(data)};
}

location rebuilder::open_storage(storage_id const& id, bool needs_random_access) {
  location where = file_.locate(id);
  last_storage_end_ = where.offset + id.bytes;
  if (!needs_random_access || where.data->pattern() != access::sequential) return where;
  location& copy = spilled_[{id.key, id.bytes}];
  if (!copy.data) copy = spilled(where, id.bytes, spill_);
  return copy;
}

}  // namespace gpudiff::torch
