#include "formats/layout.hpp"

#include "formats/limits.hpp"
#include "formats/safetensors/write.hpp"
#include "formats/torch/write.hpp"
#include "io/paths.hpp"

namespace gpudiff {
namespace {

using layout_function = file_layout (*)(file_contents const&);

layout_function format_of(std::string const& path) {
  std::string const extension = extension_of(path);
  if (extension == ".safetensors" || extension == ".sft" || extension == ".st") return lay_out_safetensors;
  if (extension == ".pt" || extension == ".pth" || extension == ".bin") return torch::lay_out_state_dict;
  if (extension == ".ckpt") return torch::lay_out_wrapped;
  fail(errc::usage,
       "{}: cannot tell what to write; end the output's name in .safetensors, .ckpt, .pt, .pth or .bin, or in / for a "
       "folder",
       path);
}

}  // namespace

void require_writable_format(std::string const& path) {
  if (!names_folder(path)) format_of(path);
}

file_layout lay_out_file(std::string const& path, file_contents const& contents) {
  layout_function const lay_out = format_of(path);
  return with_context(path, [&] {
    if (contents.tensors.size() > limits::tensors)
      fail(errc::unsupported, "it would have more than the limit of {} tensors", with_commas(limits::tensors));
    file_layout layout = lay_out(contents);
    for (placed_bytes const& part : layout.framing) {
      if (part.bytes.size() > limits::header_bytes) {
        fail(errc::unsupported,
             "its header would be past the limit of {}, and could not be read; split it with --include",
             human_bytes(limits::header_bytes));
      }
    }
    return layout;
  });
}

}  // namespace gpudiff
