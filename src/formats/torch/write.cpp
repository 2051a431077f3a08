#include "formats/torch/write.hpp"

#include <algorithm>

#include "core/utf8.hpp"
#include "formats/pickle/write.hpp"
#include "formats/torch/dtypes.hpp"
#include "formats/zip/write.hpp"

namespace gpudiff::torch {
namespace {

using pickle::opcode;

dtype_names const& storable_names(tensor_header const& entry) {
  dtype_names const* const names = names_of(entry.type);
  bool const lost_its_scale = entry.type == dtype::qint8 || entry.type == dtype::quint8 || entry.type == dtype::qint32;
  bool const splits_a_byte = entry.type == dtype::f4 && (entry.dims.empty() || entry.dims.back() % 2 != 0);
  if (names == nullptr || lost_its_scale || splits_a_byte || !is_utf8(entry.name)) {
    fail(errc::unsupported, "tensor '{}': a torch file cannot hold this {} tensor; leave it out with --exclude",
         entry.name, name_of(entry.type));
  }
  return *names;
}

void write_tensor(pickle::writer& out, tensor_header const& entry, std::size_t key) {
  dtype_names const& names = storable_names(entry);
  bool const is_typed = !names.storage_name.empty();
  shape dims = entry.dims;
  if (!dims.empty()) dims.back() /= values_per_element(entry.type);

  out.global("torch._utils", is_typed ? "_rebuild_tensor_v2" : "_rebuild_tensor_v3").op(opcode::mark);
  out.op(opcode::mark)
      .text("storage")
      .global(is_typed ? "torch" : "torch.storage", is_typed ? names.storage_name : "UntypedStorage");
  out.text(std::to_string(key))
      .text("cpu")
      .integer(static_cast<std::int64_t>(is_typed ? entry.count() : entry.bytes()));
  out.op(opcode::tuple).op(opcode::binpersid);
  out.integer(0).tuple_of(dims).tuple_of(row_major_strides(dims)).op(opcode::newfalse);
  out.global("collections", "OrderedDict").op(opcode::empty_tuple).op(opcode::reduce);  // No backward hooks.
  if (!is_typed) out.global("torch", names.dtype_name);
  out.op(opcode::tuple).op(opcode::reduce);
}

void write_state_dict(pickle::writer& out, std::span<tensor_header const> tensors) {
  out.op(opcode::empty_dict);
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    write_tensor(out.text(tensors[i].name), tensors[i], i);
    out.op(opcode::setitem);
  }
}

file_layout lay_out_archive(std::string const& pickled, file_contents const& contents) {
  constexpr std::uint32_t mmap_alignment = 64;
  zip::layout_builder records{mmap_alignment};
  records.add("archive/data.pkl", pickled);
  records.add("archive/byteorder", "little");
  for (std::size_t i = 0; i < contents.tensors.size(); ++i) {
    records.reserve(formatted("archive/data/{}", i), contents.tensors[i].bytes(),
                    contents.checksums.empty() ? 0 : contents.checksums[i]);
  }
  records.add("archive/version", "3\n");
  file_layout layout = records.finish();
  layout.needs_checksums = true;
  return layout;
}

}  // namespace

file_layout lay_out_state_dict(file_contents const& contents) {
  pickle::writer out;
  write_state_dict(out, contents.tensors);
  return lay_out_archive(out.finish(), contents);
}

file_layout lay_out_wrapped(file_contents const& contents) {
  object scalars = contents.metadata;
  scalars.erase("state_dict");
  // Loaders look for these keys. Metadata that is all text came from another format, and is no training state.
  if (std::ranges::all_of(scalars, [](member const& entry) { return entry.content.if_text() != nullptr; })) {
    for (member const& usual : object{{"epoch", 0}, {"global_step", 0}, {"pytorch-lightning_version", "1.6.0"}}) {
      if (scalars.find(usual.key) == nullptr) scalars.add(usual.key, usual.content);
    }
  }
  pickle::writer out;
  out.op(opcode::empty_dict);
  for (member const& entry : scalars) out.text(entry.key).scalar(entry.content).op(opcode::setitem);
  write_state_dict(out.text("state_dict"), contents.tensors);
  return lay_out_archive(out.op(opcode::setitem).finish(), contents);
}

}  // namespace gpudiff::torch
