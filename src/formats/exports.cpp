#include "formats/exports.hpp"

#include "formats/flax/read.hpp"
#include "formats/hdf5/read.hpp"
#include "formats/numpy/read.hpp"
#include "formats/onnx/read.hpp"
#include "formats/torch/read.hpp"
#include "formats/unread.hpp"

namespace gpudiff {
namespace {

checkpoint read_pickled_arrays(location const& file, std::uint64_t size, std::string const& root) {
  checkpoint index = torch::read(torch::open_plain_pickle(file, size), file.data->origin(), root);
  if (index.tensors.empty())
    fail(errc::unsupported, "this is a plain Python pickle without NumPy arrays, not a file that torch.save wrote");
  index.format = file_format::pickle;
  for (tensor& entry : index.tensors) entry.is_pickled_extra = false;
  return index;
}

}  // namespace

checkpoint read_export(file_kind kind, location const& file, std::uint64_t size, std::string const& root,
                       onnx::data_opener const& open_data) {
  if (kind == file_kind::pickle) return read_pickled_arrays(file, size, root);
  if (kind == file_kind::onnx) return onnx::read(file, size, open_data);
  checkpoint index;
  if (kind == file_kind::numpy) {
    index.format = file_format::numpy;
    numpy::add_array(index, "array", file, size, std::make_shared<spill_file>());
    return index;
  }
  index = kind == file_kind::hdf5 ? hdf5::read(file, size) : flax::read(file, size);
  select_root(index, root);
  return index;
}

}  // namespace gpudiff
